"""A table in memory, as NumPy arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray


class Texts(NamedTuple):
    codes: NDArray[Any]
    """For each row, its place in `values`, or −1 for an empty cell."""
    values: list[str]
    """Sorted, and each is used."""


Cells: TypeAlias = NDArray[Any] | Texts
"""Numbers are float64 with NaN, dates datetime64[us] with NaT, and arrays float32 [rows, …]."""


@dataclass(frozen=True)
class Table:
    rows: int
    columns: dict[str, Cells]
