"""Classic optimizers, tuned on validation tasks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from stepsmith.data.facts import Part
from stepsmith.evaluation.runner import Merit, Runner, Runs, Starts
from stepsmith.rules import classic_rule
from stepsmith.rules.learned_rate import LearnedRate, phi_for_rate_factor
from stepsmith.spec import JobSpec
from stepsmith.spec.base import Schedule
from stepsmith.tasks.adaptation import BASELINE_STEP_FACTOR
from stepsmith.tasks.base import TaskFamily
from stepsmith.unroll import Unroll

_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -7.0, 2.0
_FINALISTS = 3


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


def search_rate(merit_at: Callable[[float], Merit], first_exponent: float) -> None:
    """Try powers of ten: half-decades, widened while the best is at an edge, then refined."""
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
    best_around(best, 0.25)


class Candidate(NamedTuple):
    merit: Merit
    settings: dict[str, Any]
    run: Callable[[Starts, Part, range], Runs]


@dataclass(frozen=True)
class Tuner:
    spec: JobSpec
    family: TaskFamily
    runner_for: Callable[[Unroll], Runner]

    def tune(self, name: str, starts: Starts) -> Candidate:
        """A few-shot baseline chooses how long to run; an optimizer baseline, whether to decay."""
        steps = self.spec.method.inner_steps
        schedules: list[Schedule] = ["constant", "cosine"]
        stops = [steps]
        if self.family.learns_start:
            schedules = ["constant"]
            stops = [max(steps, 1) * factor for factor in (1, 2, 5, BASELINE_STEP_FACTOR)]
        candidates = [
            candidate
            for variant, schedule in product(_VARIANTS[name], schedules)
            for candidate in self._search(name, variant, starts, schedule, stops)
        ]
        # The winner of many tries on few tasks can be an unstable rate that was lucky, which
        # would flatter φ. So the best few meet again, on twice as many new tasks.
        finalists = sorted(candidates, key=lambda each: each.merit, reverse=True)[:_FINALISTS]
        seen = self.spec.evaluation.tuning_tasks
        new_tasks, metric = range(seen, 3 * seen), self.family.metric
        return max(
            finalists, key=lambda each: each.run(starts, "validation", new_tasks).merit(metric)
        )

    def _search(
        self, name: str, variant: Variant, starts: Starts, schedule: Schedule, stops: list[int]
    ) -> list[Candidate]:
        """Every rate that the search tried, each with its best number of steps."""
        rule = LearnedRate(classic_rule(name, 1.0, variant.settings), schedule)
        runner, metric = self.runner_for(Unroll(rule, stops[-1])), self.family.metric
        tried = []

        def merit_at(exponent: float) -> Merit:
            rate = math.pow(10, exponent)
            phi, tasks = phi_for_rate_factor(rate), range(self.spec.evaluation.tuning_tasks)
            stages = runner.run(starts, phi, "validation", tasks, stops)
            best = max(stages, key=lambda runs: runs.merit(metric))
            settings = {"learning_rate": rate, "schedule": schedule, "steps": best.steps}
            tried.append(
                Candidate(
                    best.merit(metric),
                    settings | variant.settings,
                    lambda starts, part, tasks: runner.run(starts, phi, part, tasks, [best.steps])[
                        0
                    ],
                )
            )
            return best.merit(metric)

        search_rate(merit_at, variant.first_exponent)
        return tried
