"""Cells as text, for people and for spreadsheets."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.tables.table import Cells, Texts

_SHOWN_OF_AN_ARRAY = 6
_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"\s*[-+][\d.,\s]*(\d[eE][-+]?\d+)?\s*")


def write_csv(file: IO[bytes], rows: Iterable[Iterable[str]]) -> None:
    """In UTF-8. A spreadsheet would run a cell such as `=1+1`, so an apostrophe goes before it."""
    text = io.TextIOWrapper(file, "utf-8", newline="")
    csv.writer(text, lineterminator="\n").writerows(map(_as_no_formula, row) for row in rows)
    text.detach()


def cells_as_text(cells: Cells, rows: slice = slice(None), brief: bool = False) -> list[str]:
    """An empty cell is empty text. An array is JSON, or its start if it is to be `brief`."""
    if isinstance(cells, Texts):
        return [cells.values[code] if code >= 0 else "" for code in cells.codes[rows].tolist()]
    cells = cells[rows]
    if cells.ndim > 1:
        return [_array(cell, brief) for cell in cells]
    if cells.dtype.kind == "M":
        return [x.replace("NaT", "") for x in np.datetime_as_string(cells, "auto").tolist()]
    if cells.dtype.kind == "f":
        return ["" if x == "nan" else x.removesuffix(".0") for x in cells.astype(str).tolist()]
    return ["" if cell is None else str(cell) for cell in cells.tolist()]


def _array(cell: NDArray[Any], brief: bool) -> str:
    if not brief:
        return json.dumps(cell.astype(str).astype(float).tolist())
    start = ", ".join(f"{value:.4g}" for value in cell.flat[:_SHOWN_OF_AN_ARRAY])
    return f"[{start}{', …' if cell.size > _SHOWN_OF_AN_ARRAY else ''}]"


def _as_no_formula(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
