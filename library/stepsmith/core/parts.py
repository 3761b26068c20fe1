"""The three parts that data is split into, by default 3:1:1."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Part: TypeAlias = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")

_TURNS: tuple[Part, ...] = ("train", "train", "train", "validation", "test")
HELD_OUT_SHARE = _TURNS.count("test") / len(_TURNS)
"""Of the test part, and of the validation part."""


def in_turns(count: int) -> dict[Part, NDArray[np.bool_]]:
    """For each part, which of so many examples it gets."""
    turns = np.resize(_TURNS, count)
    return {part: turns == part for part in PARTS}
