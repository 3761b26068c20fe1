"""Columns that are already in memory: a data frame's, a mapping's or those of an `.npz`."""

import datetime
import math
import numbers
import zipfile
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.ingest.arrays import read_array
from stepsmith.data.tables import limits
from stepsmith.data.tables.database import Database, RawColumn, RawTable
from stepsmith.data.tables.names import column_names
from stepsmith.errors import InputError

LARGEST_EXACT = 2**53
"""float64 cannot tell larger whole numbers apart."""


def named_columns(source: Any) -> list[tuple[str, Any]]:
    """pandas and Polars are never imported, as their frames can be taken apart without them."""
    if hasattr(source, "get_columns"):
        return [(column.name, column) for column in source.get_columns()]
    if not (isinstance(source, Mapping) or hasattr(source, "iloc")):
        raise InputError(
            "a table is a path, a pandas or Polars data frame, or a mapping from names to "
            f"columns, and not a {type(source).__name__}"
        )
    return [(str(name), column) for name, column in source.items()]


def npz_columns(archive: zipfile.ZipFile) -> list[tuple[str, Any]]:
    limits.check_shape(0, len(members := archive.infolist()))
    limits.check_bytes(sum(member.file_size for member in members))
    names = [member.filename.removesuffix(".npy") for member in members]
    return [(name, read_array(archive, name)) for name in names]


def checked_names(given: list[tuple[str, Any]]) -> tuple[dict[int, str], list[str]]:
    """As `column_names`, once the columns are known to make a table within the limits."""
    limits.check_shape(_common_length(given), len(given))
    return column_names({place: name for place, (name, _) in enumerate(given)})


def read_columns(given: list[tuple[str, Any]], database: Database) -> RawTable:
    names, notes = checked_names(given)
    columns: dict[str, RawColumn] = {}
    values = 0
    for place, name in names.items():
        cells = plain_array(name, given[place][1])
        values += cells.size if cells.ndim > 1 else 0
        limits.check_bytes(4 * values)
        columns[name] = database.add_text(f"t{place}", cells) if cells.dtype == object else cells
    return RawTable(_common_length(given), columns, tuple(notes))


def plain_array(name: str, column: Any) -> NDArray[Any]:
    """Booleans, numbers or dates, masked where empty; or else objects, each a `str` or None."""
    if hasattr(column, "null_count") and not column.dtype.is_float():
        column = column.to_list()  # Polars would turn long ids into floats, if one is empty
    elif hasattr(column, "iloc") and not isinstance(column.dtype, np.dtype):
        column = column.to_numpy(object, na_value=None)  # as would pandas
    cells: NDArray[Any] = (
        np.asanyarray(column) if hasattr(column, "__array__") else _objects(column)
    )
    if cells.ndim == 2 and cells.shape[1] == 1 and cells.dtype.kind in "OUSM":
        cells = cells[:, 0]
    if cells.dtype.kind == "m":
        cells = cells / np.timedelta64(1, "s")
    if cells.dtype.kind in "biuf" and cells.ndim > 1:
        return cells
    if cells.ndim > 1 or cells.dtype.kind in "cV":
        raise InputError(
            f"the column {name!r} is {cells.dtype} of shape {cells.shape}; a cell can be a "
            "number, a date, a text or an array of numbers"
        )
    is_long = cells.dtype.kind in "iu" and len(cells) and _is_inexact(cells.min(), cells.max())
    if cells.dtype.kind in "biufM" and not is_long:
        return cells
    return _from_objects(name, [None if _is_empty(cell) else cell for cell in cells.tolist()])


def _common_length(given: list[tuple[str, Any]]) -> int:
    for name, column in given:
        is_one = isinstance(column, str | bytes | Mapping) or getattr(column, "ndim", 1) == 0
        if is_one or not hasattr(column, "__len__"):
            raise InputError(f"the column {name!r} should be a list or an array, with a cell a row")
        if len(column) != len(given[0][1]):
            raise InputError(
                f"each column needs one cell a row, but {given[0][0]!r} has {len(given[0][1]):,} "
                f"and {name!r} has {len(column):,}"
            )
    return len(given[0][1]) if given else 0


def _objects(cells: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(cells, object)


def _is_empty(cell: Any) -> bool:
    is_nan = isinstance(cell, float | np.floating | Decimal | np.datetime64) and cell != cell
    return cell is None or bool(is_nan) or type(cell).__name__ in ("NAType", "NaTType")


def _is_inexact(*cells: Any) -> bool:
    return any(isinstance(x, numbers.Integral) and abs(int(x)) > LARGEST_EXACT for x in cells)


def _from_objects(name: str, cells: list[Any]) -> NDArray[Any]:
    given = [cell for cell in cells if cell is not None]
    kinds = set(map(type, given))

    def are_all(*wanted: type) -> bool:
        return bool(kinds) and all(issubclass(kind, wanted) for kind in kinds)

    if are_all(bool, np.bool_):
        return np.ma.array([bool(cell) for cell in cells], mask=[cell is None for cell in cells])
    if are_all(numbers.Real, Decimal) and not _is_inexact(min(given), max(given)):
        return np.array([math.nan if cell is None else float(cell) for cell in cells])
    if are_all(list, tuple, np.ndarray):
        try:
            empty = np.full(np.shape(given[0]), np.nan, np.float32)
            limits.check_bytes(len(cells) * empty.nbytes)
            return np.array([empty if cell is None else cell for cell in cells], np.float32)
        except InputError:
            raise
        except (ValueError, TypeError):
            raise InputError(
                f"the cells of the column {name!r} should be arrays of numbers, all of one shape"
            ) from None
    return _objects(None if cell is None else as_text(cell) for cell in cells)


def as_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    # An id that a data frame holds as 7.0 is the file's 7.
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) <= LARGEST_EXACT
    return str(int(cell) if is_whole else cell).encode(errors="backslashreplace").decode()
