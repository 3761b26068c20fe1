"""What the training process tells its supervisor, one line at a time on stdout."""

from typing import Literal

from pydantic import BaseModel

PROGRESS = "progress"
"""Sent twice a second while steps or tasks are being finished."""

STOP_SECONDS = 7.0
"""How long a training process has to checkpoint, once it is asked to stop."""


class Outcome(BaseModel):
    """The last line. A process that ends without one has crashed."""

    kind: Literal["succeeded", "failed", "stopped", "crashed"]
    code: str = ""
    text: str = ""
    """The result document, or what went wrong."""
