"""Turn raw columns into a table's cells: as their own type, or as they were read in training."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.tables import inference, spellings
from stepsmith.data.tables.columns import as_text
from stepsmith.data.tables.database import RawColumn, RawTable, TextColumn
from stepsmith.data.tables.facts import ColumnFormat, ColumnType
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.table import Cells, Table, Texts, format_of
from stepsmith.errors import InputError

_DATE = "datetime64[us]"
_NO_DATE = np.datetime64("NaT", "us")
_MOST_CATEGORIES_COMPARED = 1000


def converted(raw: RawTable, trained: Mapping[str, ColumnFormat], options: TableOptions) -> Table:
    """A column that `trained` lacks gets the type that its cells show."""
    wanted = {name: ColumnFormat(name=name, type="text") for name in options.text} | dict(trained)
    notes, types, censuses = list(raw.notes), {}, {}
    unparsed = {name for name, each in wanted.items() if each.type in ("text", "array")}
    texts = {
        k: x for k, x in raw.columns.items() if isinstance(x, TextColumn) and k not in unparsed
    }
    for name, census in spellings.censuses_of(texts, raw.rows).items():
        if given := wanted.get(name):
            inference.check_type(given, census)
        types[name] = given.type if given else inference.type_of(name, census, notes)
        if types[name] != "text":
            censuses[name] = census
    conventions = inference.Conventions.of(censuses.values(), options, raw.delimiter)
    columns: dict[str, Cells] = {}
    formats = {}
    for name, column in raw.columns.items():
        given = wanted.get(name)
        cells: Cells
        details: dict[str, Any] = {}
        if not isinstance(column, TextColumn):
            cells = _typed(name, column, given, notes)
        elif name in censuses:
            cells, details = _parsed(name, column, types[name], censuses[name], conventions, given)
            if blanks := censuses[name].get("blank"):
                notes.append(f"In {name!r}, {blanks} and cells like it are read as empty.")
        else:
            cells = as_written(name, column)
        if isinstance(cells, Texts):
            details = _text_details(cells.values)
            notes.extend(_near_twins(name, cells.values))
        columns[name] = _as_wanted(cells, given) if given else cells
        formats[name] = format_of(name, columns[name]).model_copy(update=details)
    return Table(raw.rows, columns, formats | dict(trained), tuple(notes))


def as_written(name: str, column: RawColumn) -> Cells:
    if not isinstance(column, TextColumn):
        return _typed(name, column, ColumnFormat(name=name, type="text"), [])
    codes, values = column.coded()
    return Texts(codes, values.tolist())


def _parsed(
    name: str,
    column: TextColumn,
    kind: ColumnType,
    census: spellings.Census,
    conventions: inference.Conventions,
    trained: ColumnFormat | None,
) -> tuple[Cells, dict[str, Any]]:
    if kind == "date":
        order = conventions.date_order(name, census, trained)
        codes, dates = column.coded(spellings.as_date(order or "day-first"))
        dates = np.append(np.ma.filled(dates.astype(_DATE), _NO_DATE), _NO_DATE)[codes]
        if (~np.isnat(dates)).sum() < spellings.count(census, spellings.DATES):
            raise InputError(
                f"not all dates in the column {name!r} are {order}; write them as 2024-12-31"
            )
        return dates, {"date_format": order and spellings.DATE_FORMATS[order]}
    decimal = conventions.decimal(name, census, trained)
    numbers = column.converted(spellings.as_number(decimal), np.nan)
    thousands, lone = (",", "lone_comma") if decimal == "point" else (".", "lone_point")
    details = {"thousands": thousands if lone in census else None}
    return np.where(np.isinf(numbers), np.nan, numbers), details


def _typed(name: str, cells: NDArray[Any], wanted: ColumnFormat | None, notes: list[str]) -> Cells:
    if cells.dtype.kind == "M":
        return np.asarray(np.ma.filled(cells.astype(_DATE), _NO_DATE))
    if cells.dtype == bool and cells.ndim == 1 and wanted and wanted.type == "text":
        return _texts(np.ma.filled(cells.astype(np.int32), -1), ["False", "True"])
    if cells.dtype == np.float32 and cells.ndim == 1 and wanted and wanted.type == "text":
        cells = np.ma.filled(cells, np.nan).astype(str)  # or 0.1 would gain digits
    if 0 in cells.shape[1:]:
        raise InputError(f"the arrays in the column {name!r} are empty")
    with np.errstate(over="ignore"):
        numbers = np.ma.filled(cells.astype(np.float32 if cells.ndim > 1 else np.float64), np.nan)
    if (is_infinite := np.isinf(numbers)).any():
        notes.append(f"In {name!r}, infinite values are read as empty.")
        numbers[is_infinite] = np.nan
    return np.asarray(numbers)


def _as_wanted(cells: Cells, wanted: ColumnFormat) -> Cells:
    if isinstance(cells, Texts) and wanted.truths:
        spelled = {word.lower(): word for word in wanted.truths}
        return _texts(cells.codes, [spelled.get(each.lower(), each) for each in cells.values])
    found = format_of(wanted.name, cells)
    if (found.type, found.shape) == (wanted.type, wanted.shape):
        return cells
    rows = len(cells.codes if isinstance(cells, Texts) else cells)
    is_empty = not cells.values if isinstance(cells, Texts) else np.isnan(cells).all()
    if is_empty and wanted.type != "text":
        dtype = {"number": "float64", "date": _DATE, "array": "float32"}[wanted.type]
        return np.full((rows, *wanted.shape), None, np.dtype(dtype))
    if not isinstance(cells, Texts) and wanted.type == "text" and (is_empty or cells.ndim == 1):
        return _written(cells if cells.ndim == 1 else np.full(rows, np.nan), wanted.digits or 0)
    is_one_number = {(x.type, x.shape) for x in (found, wanted)} == {
        ("number", ()),
        ("array", (1,)),
    }
    if not isinstance(cells, Texts) and is_one_number:
        return cells.reshape(rows, *wanted.shape).astype("f4" if wanted.shape else "f8")
    raise InputError(
        f"the column {wanted.name!r} should hold {_described(wanted)}, not {_described(found)}"
    )


def _described(column: ColumnFormat) -> str:
    return f"{column.type}s" + (f" of shape {list(column.shape)}" if column.shape else "")


def _written(cells: NDArray[Any], digits: int) -> Texts:
    """Numbers or dates, as a file would have them."""
    is_given = ~np.isnan(cells)
    codes = np.full(len(cells), -1, np.int32)
    values, codes[is_given] = np.unique(cells[is_given], return_inverse=True)
    if cells.dtype.kind == "M":
        return _texts(codes, np.datetime_as_string(values, "auto").tolist())
    return _texts(codes, [as_text(value).zfill(digits) for value in values.tolist()])


def _texts(codes: NDArray[Any], values: list[str]) -> Texts:
    """With the values sorted, each once, and the unused ones dropped."""
    used = sorted({values[code] for code in np.unique(codes[codes >= 0])})
    place_of = {value: place for place, value in enumerate(used)}
    places = np.array([*(place_of.get(value, -1) for value in values), -1], np.int32)
    return Texts(places[codes], used)


def _text_details(values: list[str]) -> dict[str, Any]:
    if [value.lower() for value in values[:3]] == ["false", "true"]:
        return {"truths": tuple(values)}
    is_padded = values and values[0].startswith("0") and len(values[0]) > 1
    if is_padded and all(x.isdecimal() and len(x) == len(values[0]) for x in values):
        return {"digits": len(values[0])}
    return {}


def _near_twins(name: str, values: list[str]) -> Iterator[str]:
    """A note on the first two categories that may be one."""
    seen: dict[str, str] = {}
    for value in values if len(values) <= _MOST_CATEGORIES_COMPARED else []:
        plain = re.sub(r"\.$", "", unicodedata.normalize("NFKC", value).casefold())
        if (twin := seen.setdefault(plain, value)) != value:
            yield f"In {name!r}, {twin[:60]!r} and {value[:60]!r} are read as different values."
            return
