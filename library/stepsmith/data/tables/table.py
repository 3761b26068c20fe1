"""A table in memory, as NumPy arrays."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.tables.facts import Column, ColumnFormat, TableFacts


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

    formats: dict[str, ColumnFormat] = field(default_factory=dict)
    """How the columns were written, where that says more than their cells do."""
    notes: tuple[str, ...] = ()
    """What the reader did that the user should know of."""


def facts_of(table: Table) -> TableFacts:
    columns = [
        Column(**dict(table.formats.get(name) or format_of(name, cells)), **_counts(cells))
        for name, cells in table.columns.items()
    ]
    return TableFacts(rows=table.rows, columns=columns, notes=list(table.notes))


def format_of(name: str, cells: Cells) -> ColumnFormat:
    if isinstance(cells, Texts):
        return ColumnFormat(name=name, type="text")
    if cells.ndim > 1:
        return ColumnFormat(name=name, type="array", shape=cells.shape[1:])
    return ColumnFormat(name=name, type="date" if cells.dtype.kind == "M" else "number")


def _counts(cells: Cells) -> dict[str, Any]:
    if isinstance(cells, Texts):
        return {"missing": int((cells.codes < 0).sum()), "distinct": len(cells.values)}
    is_empty = np.isnan(cells).any(axis=tuple(range(1, cells.ndim)))
    missing = int(is_empty.sum())
    if cells.ndim > 1:
        return {"missing": missing, "distinct": len(cells) - missing}
    values = np.unique(cells[~is_empty])
    is_whole = cells.dtype.kind == "f" and bool((values == np.round(values)).all())
    return {"missing": missing, "distinct": len(values), "is_whole": is_whole}
