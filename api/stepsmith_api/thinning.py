"""Fewer points that still look like the curve."""

from itertools import pairwise

import numpy as np

from stepsmith_shared.metrics import Series


def thin(series: Series, max_points: int) -> Series:
    """The ends, and the lowest and highest point of each stretch between them.

    Spikes therefore survive, and every point is a real one. NaN counts as highest of all.
    """
    count = len(series.steps)
    if count <= max_points:
        return series
    ends = [0, count - 1] if max_points >= 4 else []
    first, last = (1, count - 1) if ends else (0, count)
    edges = np.linspace(first, last, (max_points - len(ends)) // 2 + 1).astype(int)
    nan_is_not_lowest = np.where(np.isnan(series.values), np.inf, series.values)
    kept = set(ends)
    for start, stop in pairwise(edges):
        kept.add(start + nan_is_not_lowest[start:stop].argmin())
        kept.add(start + series.values[start:stop].argmax())  # argmax finds a NaN first
    return series.at(np.array(sorted(kept)))
