"""A table in memory, as NumPy arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray


class Texts(NamedTuple):
    codes: NDArray[Any]
    """For each row, its place in `values`, or −1 for an empty cell."""
    values: list[str]
    """Sorted. In a table as it was read, each is used."""


Cells: TypeAlias = NDArray[Any] | Texts
"""Numbers are float64 with NaN, dates datetime64[us] with NaT, and arrays float32 [rows, …]."""


@dataclass(frozen=True)
class Table:
    rows: int
    columns: dict[str, Cells]

    def taken(self, rows: NDArray[Any]) -> "Table":
        """The rows at these indices."""
        columns = {
            name: x._replace(codes=x.codes[rows]) if isinstance(x, Texts) else x[rows]
            for name, x in self.columns.items()
        }
        return Table(len(rows), columns)
