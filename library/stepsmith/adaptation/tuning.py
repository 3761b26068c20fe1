"""Tune a classic optimizer for adaptation on validation tasks: its rate, and how long it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from stepsmith.adaptation.runner import Runs, items_for, runs_from
from stepsmith.adaptation.task import BASELINE_STEP_FACTOR
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.parts import Part
from stepsmith.formats.series import Metric
from stepsmith.spec import JobSpec
from stepsmith.spec.outer import FROM_A_FRESH_NETWORK
from stepsmith.training.baselines import LOWEST_EXPONENT, USUAL_TRIES, VARIANTS, Merit, search_rate
from stepsmith.training.journal import Journal

_FINALISTS = 3
_STEP_COSTS = {"head": 0.02, "last_block": 0.1, "all": 0.4}
"""Roughly what an inner step costs, beside starting and scoring a task."""

Tested: TypeAlias = tuple[dict[str, Any], Runs]
"""The settings that tuning chose, and the test runs with them."""


class Candidate(NamedTuple):
    settings: dict[str, Any]
    rate: float
    steps: int
    merit: Merit


@dataclass(frozen=True)
class Tuner:
    spec: JobSpec
    metric: Metric
    journal: Journal
    phi: NamedArrays
    baseline: str
    """Its rule is that of the name's first word."""
    item_size: int | None = None
    work: str = "adapt"

    @property
    def cost(self) -> float:
        """Of tuning and testing, in tasks that φ runs."""
        sizes, longest = self.spec.evaluation, self._stops[-1]
        tries = USUAL_TRIES * len(VARIANTS[self._rule]) * sizes.tuning_tasks
        tasks = _FINALISTS * len(self._play_off) + sizes.tasks
        return self._cost(tries, longest) + self._cost(tasks, longest / 2)

    def tuned_and_tested(self) -> Tested:
        with self.journal.budget(self.cost):
            return self.tested(self.tuned())

    def tested(self, best: Candidate) -> Tested:
        tests = range(self.spec.evaluation.tasks)
        (runs,) = self._run(best.settings, best.rate, "test", tests, [best.steps])
        chosen = {"learning_rate": best.rate, "schedule": "constant", "steps": best.steps}
        layers = {} if self._is_fresh else {"adapt": self.spec.method.adapt}
        return chosen | best.settings | layers, runs

    def tuned(self) -> Candidate:
        """With its merit in the play-off."""
        variants = VARIANTS[self._rule]
        candidates = [
            self._tried(settings, rate)
            for settings, first_exponent in variants
            for rate in self._searched(settings, first_exponent)
        ]
        # The winner of many tries on few tasks can be an unstable rate that was lucky, which
        # would flatter φ. So the best few meet again, on new tasks.
        finalists = sorted(candidates, key=lambda each: each.merit, reverse=True)[:_FINALISTS]
        if not self._is_fresh:  # A good start is often best left as it is.
            finalists.append(self._tried(variants[-1].settings, 10**LOWEST_EXPONENT))

        def played_off(each: Candidate) -> Candidate:
            (runs,) = self._run(
                each.settings, each.rate, "validation", self._play_off, [each.steps]
            )
            return each._replace(merit=runs.merit(self.metric))

        return max(map(played_off, finalists), key=lambda each: each.merit)

    def _searched(self, settings: dict[str, Any], first_exponent: float) -> list[float]:
        return [*search_rate(lambda rate: self._tried(settings, rate).merit, first_exponent)]

    def _tried(self, settings: dict[str, Any], rate: float) -> Candidate:
        """The rate with its best number of steps. Asking again only reads the journal."""
        tasks = range(self.spec.evaluation.tuning_tasks)
        stages = self._run(settings, rate, "validation", tasks, self._stops)
        best = max(stages, key=lambda runs: runs.merit(self.metric))
        return Candidate(settings, rate, best.steps, best.merit(self.metric))

    def _run(
        self, settings: dict[str, Any], rate: float, part: Part, tasks: range, stops: Sequence[int]
    ) -> list[Runs]:
        classic = {"name": self._rule, "settings": settings, "rate": rate}
        how: dict[str, Any] = {"classic": classic, "fresh": self._is_fresh, "keep": True}
        items = items_for(part, tasks, stops, self.item_size, **how)
        cost = self._cost(len(tasks), stops[-1])
        return runs_from(self.journal.run(self.baseline, self.work, self.phi, items, cost), stops)

    def _cost(self, tasks: int, steps: float) -> float:
        return tasks * (
            1 + steps * _STEP_COSTS["all" if self._is_fresh else self.spec.method.adapt]
        )

    @property
    def _rule(self) -> str:
        return self.baseline.partition("_")[0]

    @property
    def _is_fresh(self) -> bool:
        return self.baseline in FROM_A_FRESH_NETWORK

    @property
    def _stops(self) -> list[int]:
        steps = max(self.spec.method.inner_steps, 1)
        return [steps * factor for factor in (1, 2, 5, BASELINE_STEP_FACTOR)]

    @property
    def _play_off(self) -> range:
        sizes = self.spec.evaluation
        # Near a good start the gaps are small. Telling them apart takes as many tasks as the test
        # has, which only a head's steps can afford.
        is_cheap = not self._is_fresh and self.spec.method.adapt == "head"
        count = max(2 * sizes.tuning_tasks, sizes.tasks if is_cheap else 0)
        return range(sizes.tuning_tasks, sizes.tuning_tasks + count)
