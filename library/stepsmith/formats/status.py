"""Where a job can stand."""

from typing import Literal, TypeAlias

Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Phase: TypeAlias = Literal["starting", "computing_features", "training", "evaluating"]
"""What a running job is doing."""
ENDED: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
