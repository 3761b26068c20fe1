"""How short a run can be, and still end at a given loss."""

from collections.abc import Callable

_SHORTEST = 1 / 16
_PROBES = 5


def shortest_run(reaches: Callable[[int], bool], steps: int) -> int:
    """By bisection on a logarithmic scale, to within 9%. A run of `steps` is known to reach it.

    Each probe is a run of its own, with its decay fitted to its length: the middle of a long run
    says little of what a short one can do.
    """
    low, high = steps * _SHORTEST, steps
    for _ in range(_PROBES):
        middle = max(1, round((low * high) ** 0.5))
        if middle < high and reaches(middle):
            high = middle
        else:
            low = middle
    return high
