"""The classic optimizers that φ is compared with, and the search for their rates."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from stepsmith.rules import classic_rule
from stepsmith.rules.learned_rate import LearnedRate
from stepsmith.rules.muon import Muon
from stepsmith.spec.base import Schedule

Merit: TypeAlias = tuple[float, float]
"""Greater is better: the metric, and then the loss to break ties."""

TUNED_MOMENTS = {"beta_1": 0.8, "beta_2": 0.98}
"""Adam's and Muon's best on the development suite."""

LOWEST_EXPONENT, _HIGHEST_EXPONENT = -7.0, 2.0
USUAL_TRIES = 6
"""About how many rates a search tries."""
_ADAM_AT_THE_ENDS = "adam_for_embeddings_and_head"


class Variant(NamedTuple):
    settings: dict[str, Any]
    first_exponent: float
    """The search for a rate starts at 10 to this power."""


VARIANTS = {
    "adam": [Variant({}, -2.0)],
    "adafactor": [
        Variant({"multiply_by_parameter_scale": True}, -1.0),
        Variant({"multiply_by_parameter_scale": False}, -2.0),
    ],
    "muon": [
        Variant({"weight_decay": 0.0, _ADAM_AT_THE_ENDS: True}, -1.5),  # as its authors advise
        Variant({"weight_decay": 0.0, _ADAM_AT_THE_ENDS: False}, -1.5),
    ],
}


def baseline_rule(
    name: str, settings: Mapping[str, Any], schedule: Schedule, ends: frozenset[int]
) -> LearnedRate:
    """Its φ is its rate. `ends` are the places in θ of the embeddings and the head."""
    own = {key: value for key, value in settings.items() if key != _ADAM_AT_THE_ENDS}
    rule = classic_rule(name, 1.0, own)
    if isinstance(rule, Muon) and settings[_ADAM_AT_THE_ENDS]:
        rule = replace(rule, adam_for=ends)
    return LearnedRate(rule, schedule)


def search_rate(merit_of: Callable[[float], Merit], first_exponent: float) -> dict[float, Merit]:
    """Try half-decades, widened while the best is at an edge, and then quarter-decades.

    Returns the rates that were tried with their merits, the best first.
    """
    merits: dict[float, Merit] = {}

    def ranked() -> list[float]:
        # Ties go to the lower rate, which leads out of a range where everything diverges.
        return sorted(merits, key=lambda exponent: (merits[exponent], -exponent), reverse=True)

    def best_around(centre: float, distance: float) -> float:
        for exponent in (centre, centre - distance, centre + distance):
            if exponent not in merits and LOWEST_EXPONENT <= exponent <= _HIGHEST_EXPONENT:
                merits[exponent] = merit_of(10**exponent)
        return ranked()[0]

    best = first_exponent
    while (better := best_around(best, 0.5)) != best:
        best = better
    best_around(best, 0.25)
    return {10**exponent: merits[exponent] for exponent in ranked()}
