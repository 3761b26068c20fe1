"""Race a learned optimizer against classic ones that are tuned for each workload."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from stepsmith.core.arrays import NamedArrays
from stepsmith.formats.result import Comparison
from stepsmith.formats.wording import listed
from stepsmith.kinds.optimizer.family import OptimizerFamily
from stepsmith.kinds.optimizer.summary import LEARNED, Entrant, comparison_of
from stepsmith.kinds.optimizer.trials import Classic
from stepsmith.spec import JobSpec
from stepsmith.training.ahead import Request
from stepsmith.training.baselines import USUAL_TRIES, VARIANTS
from stepsmith.training.journal import Journal

log = logging.getLogger(__name__)

# In runs of the usual horizon.
_COMPILING_COST, _RACE_COST = 10.0, 2.0


@dataclass(frozen=True)
class Contest:
    """All optimizers on the first test tasks, at `factor` times their horizon."""

    spec: JobSpec
    family: OptimizerFamily
    phis: Mapping[str, NamedArrays]
    tasks: int
    factor: int

    @property
    def cost(self) -> float:
        names = [LEARNED, *self.spec.baselines]
        return sum(
            self._tuning_cost(x) + self._testing_cost(x) + self._racing_cost(x) for x in names
        )

    def tuning(self) -> Request:
        """All searches form one batch, so that no worker waits between."""
        shared = {"factor": self.factor, "tasks": self.spec.evaluation.tuning_tasks}
        items: list[dict[str, Any]] = [
            shared | {"name": name, "workload": workload, "variant": variant}
            for workload, name in product(self._tuned_workloads, self._classic_names)
            for variant in range(len(VARIANTS[name]))
        ]
        return Request(
            "tuning", "tune", {}, items, sum(map(self._tuning_cost, self._classic_names))
        )

    def untuned_tests(self) -> list[Request]:
        """Of the baselines that have a φ."""
        return [self._tests(name, {}) for name in self.spec.baselines if name not in VARIANTS]

    def held(self, journal: Journal) -> Comparison:
        tuned = self._tuned(journal)
        tests = {name: self._tests(name, tuned) for name in (LEARNED, *self.spec.baselines)}
        journal.begin(tests.values())
        entrants = {name: self._tested(journal, request) for name, request in tests.items()}
        if adam := entrants.get("adam"):
            self._race(journal, entrants, adam)
        workloads = [(n, self.family.workload(n)) for n in self._workloads]
        return comparison_of(entrants, workloads, self.family.spec.metric)

    def _tests(self, name: str, tuned: Mapping[tuple[str, int], Classic]) -> Request:
        settings = [tuned.get((name, self.family.tuned_as(each))) for each in self._workloads]
        items = [self._item(index, classic) for index, classic in enumerate(settings)]
        return Request(name, "test", self.phis.get(name, {}), items, self._testing_cost(name))

    def _tested(self, journal: Journal, tests: Request) -> Entrant:
        log.info("Testing %s, at %d times the horizon", tests.whose, self.factor)
        runs = journal.run(*tests)
        return Entrant([item["classic"] for item in tests.items], runs, {})

    def _tuned(self, journal: Journal) -> dict[tuple[str, int], Classic]:
        """By name and workload."""
        names, tuning = self._classic_names, self.tuning()
        if tuning.items:
            log.info("Tuning %s, at %d times the horizon", listed(names), self.factor)
        found = journal.run(*tuning)
        best: dict[tuple[str, int], Classic] = {}
        for item, each in sorted(zip(tuning.items, found, strict=True), key=lambda x: x[1]["loss"]):
            chosen = {"name": item["name"], "variant": item["variant"], "rate": float(each["rate"])}
            best.setdefault((item["name"], item["workload"]), chosen)
        return best

    def _race(self, journal: Journal, entrants: Mapping[str, Entrant], adam: Entrant) -> None:
        races = []
        for name, entrant in entrants.items():
            targets = self._targets(entrant, adam)
            # The whole run is known to get there. For Adam it is the measure.
            entrant.races.update({index: entrant.runs[index] for index in targets})
            items = [self._item(n, entrant.tuned[n]) | {"target": targets[n]} for n in targets]
            if entrant is not adam:
                phi = self.phis.get(name, {})
                races.append(Request(name, "race", phi, items, self._racing_cost(name)))
        journal.begin(races)
        for race in races:
            found = zip(race.items, journal.run(*race), strict=True)
            entrants[race.whose].races.update({x["index"]: y for x, y in found if y["seconds"]})

    def _targets(self, entrant: Entrant, adam: Entrant) -> dict[int, float]:
        """Adam's final loss, on the tasks where the entrant reached it."""
        goals = [f"scores/{self.family.workload(n).objective}" for n in self._workloads]
        return {
            index: float(rival[goal])
            for index, (run, rival, goal) in enumerate(
                zip(entrant.runs, adam.runs, goals, strict=True)
            )
            if run[goal] <= rival[goal] and not run["diverged"]
        }

    def _item(self, index: int, classic: Classic | None) -> dict[str, Any]:
        return {"index": index, "factor": self.factor, "classic": classic}

    @property
    def _classic_names(self) -> list[str]:
        return [name for name in self.spec.baselines if name in VARIANTS]

    @property
    def _workloads(self) -> list[int]:
        """The number of each task's workload."""
        return [self.family.workload_number("test", index) for index in range(self.tasks)]

    @property
    def _tuned_workloads(self) -> list[int]:
        return sorted(set(map(self.family.tuned_as, self._workloads)))

    def _tuning_cost(self, name: str) -> float:
        runs = USUAL_TRIES * self.spec.evaluation.tuning_tasks * self.factor
        return len(VARIANTS.get(name, [])) * (
            len(self._tuned_workloads) * runs + self._compiling_cost
        )

    def _testing_cost(self, name: str) -> float:
        return self.tasks * self.factor + (self._compiling_cost if name == LEARNED else 0)

    def _racing_cost(self, name: str) -> float:
        is_raced = "adam" in self.spec.baselines and name != "adam"
        return _RACE_COST * self.tasks * self.factor if is_raced else 0

    @property
    def _compiling_cost(self) -> float:
        return _COMPILING_COST * len(self._tuned_workloads) if self.factor == 1 else 0
