"""Classic optimizers, tuned on validation tasks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from stepsmith.data.facts import Part
from stepsmith.evaluation.runner import Merit, Runner, Runs, Starts
from stepsmith.rules import classic_rule
from stepsmith.rules.learned_rate import LearnedRate, phi_for_rate_factor
from stepsmith.spec import JobSpec
from stepsmith.tasks.adaptation import BASELINE_STEP_FACTOR, AdaptationFamily
from stepsmith.unroll import Unroll

TUNED_MOMENTS = {"beta_1": 0.8, "beta_2": 0.98}
"""Adam's and Muon's best on the development suite, by `benchmarks/tune_rivals.py`."""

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
    "muon": [Variant({"weight_decay": 0.0}, -1.5)],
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
    family: AdaptationFamily
    runner_for: Callable[[Unroll], Runner]

    def tune(self, name: str, starts: Starts, *, fine_tuning: bool) -> Candidate:
        """The rate, and how long to run."""
        steps, sizes = self.spec.method.inner_steps, self.spec.evaluation
        stops = [max(steps, 1) * factor for factor in (1, 2, 5, BASELINE_STEP_FACTOR)]
        candidates = []
        for variant in _VARIANTS[name]:
            try_rate = self._trial(name, variant, starts, stops)
            candidates += _search(try_rate, variant.first_exponent)
        # The winner of many tries on few tasks can be an unstable rate that was lucky, which
        # would flatter φ. So the best few meet again, on new tasks.
        finalists = sorted(candidates, key=lambda each: each.merit, reverse=True)[:_FINALISTS]
        seen, new = sizes.tuning_tasks, 2 * sizes.tuning_tasks
        if fine_tuning:
            # A good start is often best left as it is. The gaps are then small, and telling them
            # apart takes as many tasks as the test has, which only a head's steps can afford.
            finalists.append(try_rate(_LOWEST_EXPONENT))
            if self.spec.method.adapt == "head":
                new = max(new, sizes.tasks)
        new_tasks, metric = range(seen, seen + new), self.family.metric
        return max(
            finalists, key=lambda each: each.run(starts, "validation", new_tasks).merit(metric)
        )

    def _trial(
        self, name: str, variant: Variant, starts: Starts, stops: list[int]
    ) -> Callable[[float], Candidate]:
        """From the exponent of a rate to that rate with its best number of steps."""
        rule = LearnedRate(classic_rule(name, 1.0, variant.settings), "constant")
        runner, metric = self.runner_for(Unroll(rule, stops[-1])), self.family.metric

        def try_rate(exponent: float) -> Candidate:
            rate = math.pow(10, exponent)
            phi, tasks = phi_for_rate_factor(rate), range(self.spec.evaluation.tuning_tasks)
            stages = runner.run(starts, phi, "validation", tasks, stops)
            best = max(stages, key=lambda runs: runs.merit(metric))
            settings = {"learning_rate": rate, "schedule": "constant", "steps": best.steps}
            return Candidate(
                best.merit(metric),
                settings | variant.settings,
                lambda starts, part, tasks: runner.run(starts, phi, part, tasks, [best.steps])[0],
            )

        return try_rate


def _search(try_rate: Callable[[float], Candidate], first_exponent: float) -> list[Candidate]:
    tried = []

    def merit_at(exponent: float) -> Merit:
        tried.append(try_rate(exponent))
        return tried[-1].merit

    search_rate(merit_at, first_exponent)
    return tried
