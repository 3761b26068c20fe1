"""Score a learned optimizer, and race it against classic ones that are tuned for each workload."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from stepsmith.arrays import NamedArrays
from stepsmith.evaluation.baselines import USUAL_TRIES, VARIANTS, Merit
from stepsmith.evaluation.journal import Journal
from stepsmith.evaluation.optimizer_summary import LEARNED, Entrant, comparison_of
from stepsmith.evaluation.optimizer_trials import Classic, Trials
from stepsmith.executor import Executor
from stepsmith.optimizer_runs import Scorer, Stepper
from stepsmith.result import Comparison
from stepsmith.spec import JobSpec
from stepsmith.spec.outer import LONG_HORIZON_FACTOR
from stepsmith.tasks.optimizer import OptimizerFamily

log = logging.getLogger(__name__)

# In runs of the usual horizon.
_COMPILING_COST, _RACE_COST = 10.0, 2.0


class OptimizerEvaluator:
    def __init__(
        self,
        spec: JobSpec,
        family: OptimizerFamily,
        stepper: Stepper,
        scorer: Scorer,
        on_progress: Callable[[], None],
    ) -> None:
        self._spec, self._family = spec, family
        self.work = Trials(family, stepper, scorer, on_progress).work

    def validate(self, executor: Executor, phi: NamedArrays) -> tuple[dict[str, float], Merit]:
        """Where most runs diverge there is no loss to state, and it is NaN."""
        items = [{"index": index} for index in range(self._spec.outer.validation_tasks)]
        runs = list(executor.map("validate", phi, items))
        if 2 * sum(run["diverged"] for run in runs) > len(runs):
            return {"loss": math.nan}, (-math.inf, -math.inf)
        mean = float(np.mean([run["log_goal"] for run in runs]))
        merit = -mean / math.log(10)
        return {"loss": float(np.float32(math.exp(mean)))}, (merit, merit)

    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        """`phis` are `learned`, `untrained` and any `start`. Returns fields of the result."""
        sizes = self._spec.evaluation
        usual, long = (
            _Contest(self._spec, self._family, journal, phis, tasks, factor)
            for tasks, factor in ((sizes.tasks, 1), (sizes.long_tasks, LONG_HORIZON_FACTOR))
        )
        journal.expect(usual.cost + long.cost)
        return dict(usual.held()) | {"long_horizon": long.held() if long.tasks else None}


@dataclass(frozen=True)
class _Contest:
    """All optimizers on the first test tasks, at `factor` times their horizon."""

    spec: JobSpec
    family: OptimizerFamily
    journal: Journal
    phis: Mapping[str, NamedArrays]
    tasks: int
    factor: int

    @property
    def cost(self) -> float:
        names = [LEARNED, *self.spec.baselines]
        return sum(
            self._tuning_cost(x) + self._testing_cost(x) + self._racing_cost(x) for x in names
        )

    def held(self) -> Comparison:
        entrants = {name: self._tested(name) for name in (LEARNED, *self.spec.baselines)}
        if adam := entrants.get("adam"):
            for name, entrant in entrants.items():
                self._race(name, entrant, adam)
        workloads = [(n, self.family.workload(n).name) for n in self._workloads]
        return comparison_of(entrants, workloads, self.family.spec.objective)

    def _tested(self, name: str) -> Entrant:
        log.info("Testing %s, at %d times the horizon", name, self.factor)
        tuned = self._tuned(name) if name in VARIANTS else {}
        settings = [tuned.get(workload) for workload in self._workloads]
        items = [self._item(index, classic) for index, classic in enumerate(settings)]
        runs = self.journal.run(
            name, "test", self.phis.get(name, {}), items, self._testing_cost(name)
        )
        return Entrant(settings, runs, {})

    def _tuned(self, name: str) -> dict[int, Classic]:
        choices = list(product(sorted(set(self._workloads)), range(len(VARIANTS[name]))))
        shared = {"name": name, "factor": self.factor, "tasks": self.spec.evaluation.tuning_tasks}
        items = [shared | {"workload": number, "variant": variant} for number, variant in choices]
        found = self.journal.run(name, "tune", {}, items, self._tuning_cost(name))
        best: dict[int, Classic] = {}
        for (workload, variant), each in sorted(
            zip(choices, found, strict=True), key=lambda x: x[1]["loss"]
        ):
            best.setdefault(
                workload, {"name": name, "variant": variant, "rate": float(each["rate"])}
            )
        return best

    def _race(self, name: str, entrant: Entrant, adam: Entrant) -> None:
        goal = f"scores/{self.family.spec.objective}"
        targets = {
            index: float(rival[goal])
            for index, (run, rival) in enumerate(zip(entrant.runs, adam.runs, strict=True))
            if run[goal] <= rival[goal] and not run["diverged"]
        }
        # The whole run is known to get there. For Adam it is the measure.
        entrant.races.update({index: entrant.runs[index] for index in targets})
        if entrant is adam:
            return
        items = [self._item(n, entrant.tuned[n]) | {"target": targets[n]} for n in targets]
        with self.journal.budget(cost := self._racing_cost(name)):
            found = self.journal.run(name, "race", self.phis.get(name, {}), items, cost)
        entrant.races.update({n: x for n, x in zip(targets, found, strict=True) if x["seconds"]})

    def _item(self, index: int, classic: Classic | None) -> dict[str, Any]:
        return {"index": index, "factor": self.factor, "classic": classic}

    @property
    def _workloads(self) -> list[int]:
        """The number of each task's workload."""
        return [self.family.workload_number("test", index) for index in range(self.tasks)]

    def _tuning_cost(self, name: str) -> float:
        runs = USUAL_TRIES * self.spec.evaluation.tuning_tasks * self.factor
        return len(VARIANTS.get(name, [])) * (
            len(set(self._workloads)) * runs + self._compiling_cost
        )

    def _testing_cost(self, name: str) -> float:
        return self.tasks * self.factor + (self._compiling_cost if name == LEARNED else 0)

    def _racing_cost(self, name: str) -> float:
        is_raced = "adam" in self.spec.baselines and name != "adam"
        return _RACE_COST * self.tasks * self.factor if is_raced else 0

    @property
    def _compiling_cost(self) -> float:
        return _COMPILING_COST * len(set(self._workloads)) if self.factor == 1 else 0
