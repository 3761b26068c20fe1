"""MAML on the same task as a table job, with its inner rate chosen on validation groups."""

from collections.abc import Sequence
from functools import cache

import stepsmith
from stepsmith.errors import DivergedError


def maml_errors(
    spec: dict, seeds: Sequence[int], first_exponent: float
) -> tuple[float, list[float]]:
    """The rate, and each seed's test error. The first seed tries half-decades until one is best."""

    @cache
    def trained(exponent: float, seed: int) -> tuple[float, float]:
        method = {"kind": "maml", "learning_rate": 10**exponent}
        evaluation = spec.get("evaluation", {}) | {"baselines": []}
        try:
            run = stepsmith.train(spec | {"seed": seed, "method": method, "evaluation": evaluation})
        except DivergedError:
            return float("inf"), float("inf")
        return min(run.metrics["validation_loss"]["values"]), run.result.learned.mean

    def best_around(centre: float) -> float:
        tries = [x for x in (centre - 0.5, centre, centre + 0.5) if -5 <= x <= 1]
        return min(tries, key=lambda exponent: trained(exponent, seeds[0])[0])

    best = first_exponent
    while (better := best_around(best)) != best:
        best = better
    return 10**best, [trained(best, seed)[1] for seed in seeds]
