"""Classic optimizers on a fresh network, tuned on validation tasks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from stepsmith.arrays import NamedArrays
from stepsmith.data.catalog import Part
from stepsmith.evaluation.runner import Runner, Runs
from stepsmith.randomness import generator
from stepsmith.rules import classic_rule
from stepsmith.rules.learned_rate import LearnedRate, phi_for_rate_factor
from stepsmith.spec import JobSpec
from stepsmith.spec.base import Schedule
from stepsmith.tasks.base import TaskFamily
from stepsmith.tasks.few_shot import BASELINE_STEP_FACTOR
from stepsmith.unroll import Unroll

Merit = tuple[float, float]

_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -7.0, 2.0


class Variant(NamedTuple):
    settings: dict[str, Any]
    first_exponent: float
    """The search for a rate starts at 10 to this power."""


_VARIANTS = {
    "adam": [Variant({}, -2.0)],
    "adafactor": [
        Variant({"multiply_by_parameter_scale": True}, -1.0),
        Variant({"multiply_by_parameter_scale": False}, -2.0),
    ],
}


def search_rate(merit_at: Callable[[float], Merit], first_exponent: float) -> float:
    """The best power of ten: half-decades, widened while the best is at an edge, then refined."""
    merits: dict[float, Merit] = {}

    def best_around(centre: float, distance: float) -> float:
        for exponent in (centre, centre - distance, centre + distance):
            if exponent not in merits and _LOWEST_EXPONENT <= exponent <= _HIGHEST_EXPONENT:
                merits[exponent] = merit_at(exponent)
        # Ties go to the lower rate, which leads out of a range where everything diverges.
        return max(merits, key=lambda exponent: (merits[exponent], -exponent))

    best = first_exponent
    while (better := best_around(best, 0.5)) != best:
        best = better
    return best_around(best, 0.25)


class Tuned(NamedTuple):
    merit: Merit
    settings: dict[str, Any]
    test: Callable[[], Runs]


@dataclass(frozen=True)
class Tuner:
    spec: JobSpec
    family: TaskFamily
    runner_for: Callable[[Unroll], Runner]

    def tune(self, name: str) -> Tuned:
        """A few-shot baseline chooses how long to run; an optimizer baseline, whether to decay."""
        steps = self.spec.method.inner_steps
        schedules: list[Schedule] = ["constant", "cosine"]
        stops = [steps]
        if self.family.learns_start:
            schedules = ["constant"]
            stops = [steps * factor for factor in (1, 2, 5, BASELINE_STEP_FACTOR)]
        choices = product(_VARIANTS[name], schedules)
        tuned = [self._tune_rate(name, variant, schedule, stops) for variant, schedule in choices]
        return max(tuned, key=lambda each: each.merit)

    def _tune_rate(
        self, name: str, variant: Variant, schedule: Schedule, stops: list[int]
    ) -> Tuned:
        rule = LearnedRate(classic_rule(name, 1.0, variant.settings), schedule)
        runner = self.runner_for(Unroll(rule, stops[-1]))
        sizes, metric = self.spec.evaluation, self.family.metric
        best_stop: dict[float, Runs] = {}

        def run(exponent: float, part: Part, tasks: int, stops: list[int]) -> list[Runs]:
            return runner.run(lambda index: self._phi(exponent, part, index), part, tasks, stops)

        def merit_at(exponent: float) -> Merit:
            stages = run(exponent, "validation", sizes.tuning_tasks, stops)
            best_stop[exponent] = max(stages, key=lambda runs: runs.merit(metric))
            return best_stop[exponent].merit(metric)

        exponent = search_rate(merit_at, variant.first_exponent)
        steps = best_stop[exponent].steps
        settings = {"learning_rate": math.pow(10, exponent), "schedule": schedule, "steps": steps}
        return Tuned(
            best_stop[exponent].merit(metric),
            settings | variant.settings,
            test=lambda: run(exponent, "test", sizes.tasks, [steps])[0],
        )

    def _phi(self, exponent: float, part: Part, index: int) -> NamedArrays:
        rng = generator(self.spec.seed, f"baseline start for {part}", index)
        return phi_for_rate_factor(math.pow(10, exponent)) | self.family.random_start(rng, HEAD)


HEAD = "zero"
