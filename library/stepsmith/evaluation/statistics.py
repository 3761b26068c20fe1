"""Intervals and verdicts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from stepsmith.result import Interval, Verdict


def interval(values: NDArray[Any]) -> Interval:
    """Student's t interval, which stays honest for a handful of tasks."""
    with np.errstate(invalid="ignore"):
        standard_error = values.std(ddof=1) / np.sqrt(len(values))
        return Interval(mean=values.mean(), ci95=stdtrit(len(values) - 1, 0.975) * standard_error)


def verdict(difference: Interval, higher_is_better: bool) -> Verdict:
    if not abs(difference.mean) > difference.ci95:
        return "unclear"
    return "better" if (difference.mean > 0) == higher_is_better else "worse"
