"""Intervals and verdicts, for scores of independent tasks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from stepsmith.formats.result import Interval, Verdict


def margin(variance: float, degrees_of_freedom: int, confidence: float = 0.95) -> float:
    """Half the width of Student's interval, which stays honest for a handful of tasks."""
    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2) * np.sqrt(variance))


def interval(
    values: NDArray[Any], clusters: NDArray[Any] | None = None, confidence: float = 0.95
) -> Interval:
    """Of the mean. Values with the same entry in `clusters` count as one observation."""
    if not len(values):
        return Interval(mean=np.nan, ci95=np.nan)
    _, members = np.unique(
        np.arange(len(values)) if clusters is None else clusters, return_inverse=True
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        sums = np.bincount(members, values - values.mean()) / len(values)
        variance = np.sum(sums**2) * len(sums) / np.float64(len(sums) - 1)
    return Interval(mean=values.mean(), ci95=margin(variance, len(sums) - 1, confidence))


def verdict(difference: Interval, higher_is_better: bool) -> Verdict:
    if not abs(difference.mean) > difference.ci95:
        return "unclear"
    return "better" if (difference.mean > 0) == higher_is_better else "worse"
