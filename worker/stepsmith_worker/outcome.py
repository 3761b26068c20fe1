"""What the training process tells its supervisor, one line at a time on stdout."""

from typing import Literal

from pydantic import BaseModel

PROGRESS = "progress"
"""Sent twice a second while features, steps or tasks are being finished."""

STARTING = "starting"
"""Progress, before something as slow as the start: loading a backbone, or the first step."""

HELPERS_WANTED = "helpers wanted: "
"""A number follows. This is no progress."""

STOP_SECONDS = 7.0
"""How long a training process has to checkpoint, once it is asked to stop."""


class Outcome(BaseModel):
    """The last line. A process that ends without one has crashed."""

    kind: Literal["succeeded", "failed", "stopped", "crashed"]
    code: str = ""
    text: str = ""
    """The result document, or what went wrong."""


def out_of_memory(how: str) -> Outcome:
    """A failure and no crash: another try would need as much."""
    advice = "lower the inner steps, meta_batch, or the sizes of the batches or the model"
    return Outcome(
        kind="failed", code="out_of_memory", text=f"the job ran out of memory ({how}); {advice}"
    )
