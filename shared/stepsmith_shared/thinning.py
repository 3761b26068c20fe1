"""A series of points, and fewer points that still look like it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Series(NamedTuple):
    steps: NDArray[np.int64]
    values: NDArray[np.float32]

    def at(self, where: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Series":
        return Series(self.steps[where], self.values[where])


def thin(series: Series, max_points: int) -> Series:
    """The ends, and the lowest and highest point of each stretch of steps between them.

    Spikes therefore survive, and every point is a real one. NaN counts as highest of all.
    """
    steps, values = series
    if len(steps) <= max_points:
        return series
    ends = [0, len(steps) - 1] if max_points >= 4 else []
    first, last = (steps[1], steps[-1]) if ends else (steps[0], steps[-1] + 1)
    edges = np.searchsorted(steps, np.linspace(first, last, (max_points - len(ends)) // 2 + 1))
    nan_is_not_lowest = np.where(np.isnan(values), np.inf, values)
    kept = set(ends)
    for start, stop in pairwise(np.unique(edges).tolist()):
        kept.add(start + nan_is_not_lowest[start:stop].argmin())
        kept.add(start + values[start:stop].argmax())  # argmax finds a NaN first
    return series.at(np.array(sorted(kept)))


def stretch_means(series: Series, max_points: int) -> Series:
    """The mean of each of that many stretches, at the step in its middle."""
    steps, values = series
    if len(steps) <= max_points:
        return series
    edges = np.arange(max_points + 1) * len(steps) // max_points
    with np.errstate(invalid="ignore"):  # infinities of both signs give NaN, as they should
        means = np.add.reduceat(values.astype(np.float64), edges[:-1]) / np.diff(edges)
    return Series(steps[(edges[:-1] + edges[1:]) // 2], means.astype(np.float32))
