"""The `task` section of a sinusoid job."""

from typing import Literal

from stepsmith.spec.base import Count, TaskSpec


class SinusoidTaskSpec(TaskSpec):
    """Learn to fit a sine wave from a few points (Finn et al., 2017)."""

    kind: Literal["sinusoid"]
    shots: Count = 10
    """Points to fit."""
    queries: Count = 100
    """Points that the fit is judged on."""
