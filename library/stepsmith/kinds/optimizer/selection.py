"""Whether validation shows a φ to be at least as good as the one that its job started from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import NamedArrays
from stepsmith.training.statistics import interval

_RISK = 0.05
"""The chance that any φ of a job passes by luck."""
_CAPPED_SHARE = 0.1


def is_no_worse(
    runs: Sequence[NamedArrays], starts: Sequence[NamedArrays], clusters: NDArray[Any], tries: int
) -> bool:
    """`runs` and `starts` are paired by task. `tries` is how many φ the job validates."""
    pairs = list(zip(runs, starts, strict=True))
    if any(run["diverged"] and not start["diverged"] for run, start in pairs):
        return False
    gains = np.array([start["log_goal"] - run["log_goal"] for run, start in pairs])
    gains = np.array([gains[clusters == each].mean() for each in np.unique(clusters)])
    # One huge gain would widen the interval until it hid steady gains on all the other workloads.
    # The cap only lowers gains, so what it shows holds for the true mean. It is no lower than the
    # worst loss, or a workload that is only noisy would count against every φ.
    cap = max(np.sort(gains)[-1 - round(_CAPPED_SHARE * len(gains))], -gains.min())
    # Only the interval's lower end matters, and the tries share the risk (Bonferroni).
    return interval(np.minimum(gains, cap), confidence=1 - 2 * _RISK / tries).low >= 0
