"""How far a long phase of a job has got, and how people are told."""

from collections.abc import Callable
from typing import TypeAlias

OnProgress: TypeAlias = Callable[[float, float | None], None]
"""Takes the share that is done, from 0 to 1, and the seconds left if they are known."""


def duration(seconds: float) -> str:
    units = (("d", 86400), ("h", 3600), ("min", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds / size:.0f} {name}"


def time_left(seconds: float | None) -> str:
    return f"{duration(seconds)} left" if seconds else ""
