"""A Parquet file, whose columns bring their own types."""

import re
import shutil
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.tables import limits
from stepsmith.data.tables.database import (
    Database,
    QueryError,
    RawColumn,
    RawTable,
    TextColumn,
    path_of,
    tidied,
)
from stepsmith.data.tables.names import column_names
from stepsmith.errors import InputError

MAGIC = b"PAR1"
_FRACTIONS = r"FLOAT|DOUBLE|DECIMAL\(\d+,[1-9]\d*\)"
_LISTS = rf"({_FRACTIONS}|BOOLEAN|U?[A-Z]*INT(EGER)?)(\[\d*\])+"
_CASTS = {_FRACTIONS: "DOUBLE", "DATE|TIMESTAMP.*": "TIMESTAMP", "BOOLEAN": "BOOLEAN"}
"""Every other type is read through its text, which keeps each digit of a long id."""


def read_parquet(file: IO[bytes], copy: IO[bytes], database: Database) -> RawTable:
    shutil.copyfileobj(file, copy)
    try:
        return _load(database, path_of(copy))
    except QueryError as error:
        cause = re.sub(r"""['"]?/dev/fd/\d+['"]?""", "", str(error).splitlines()[0])[:200]
        raise InputError(f"the Parquet file is damaged or cut short: {cause}") from None


def _load(database: Database, path: str) -> RawTable:
    described = database.rows("DESCRIBE FROM read_parquet(?)", path)
    [(rows,)] = database.rows("SELECT count(*) FROM read_parquet(?)", path)
    limits.check_shape(rows, len(described))
    [(size, values)] = database.rows(
        "SELECT sum(total_uncompressed_size), sum(num_values) FILTER (path_in_schema LIKE '%, %') "
        "FROM parquet_metadata(?)",
        path,
    )
    limits.check_bytes(max(size or 0, 4 * (values or 0)))
    names, notes = column_names({place: each[0] for place, each in enumerate(described)})
    types = [each[1] for each in described]
    cells = ", ".join(f"{_cast(f'#{x + 1}', kind)} AS c{x}" for x, kind in enumerate(types))
    database.rows(f"CREATE TABLE cells AS SELECT {cells} FROM read_parquet(?)", path)
    columns: dict[str, RawColumn] = {}
    for place, kind in enumerate(types):
        if re.fullmatch(_LISTS, kind):
            columns[names[place]] = _arrays(database, f"c{place}", kind.count("["), names[place])
        elif any(re.fullmatch(pattern, kind) for pattern in _CASTS):
            columns[names[place]] = database.arrays(f"SELECT c{place} FROM cells")[0]
        else:
            columns[names[place]] = TextColumn(database, "cells", f"c{place}")
    return RawTable(rows, columns, tuple(notes))


def _cast(cell: str, kind: str) -> str:
    if re.fullmatch(_LISTS, kind):
        return f"{cell}::FLOAT{'[]' * kind.count('[')}"
    casts = (f"{cell}::{to}" for pattern, to in _CASTS.items() if re.fullmatch(pattern, kind))
    return next(casts, tidied(f"{cell}::VARCHAR"))


def _arrays(database: Database, column: str, depth: int, name: str) -> NDArray[Any]:
    """Nested lists of one shape. An empty cell becomes an array of NaN."""
    [is_given] = database.arrays(f"SELECT {column} IS NOT NULL FROM cells")
    if not is_given.any():
        return np.full(len(is_given), np.nan)
    level, shape = f"SELECT {column} AS x FROM cells WHERE {column} IS NOT NULL", []
    for _ in range(depth):
        lengths = database.rows(f"SELECT DISTINCT coalesce(len(x), 0) FROM ({level}) LIMIT 2")
        if len(lengths) > 1:
            raise InputError(f"the lists in the column {name!r} differ in length")
        shape.append(lengths[0][0] if lengths else 0)
        level = f"SELECT unnest(x) AS x FROM ({level})"
    limits.check_bytes(4 * len(is_given) * int(np.prod(shape)))
    arrays = np.full((len(is_given), *shape), np.nan, np.float32)
    values = np.ma.filled(database.arrays(level)[0], np.nan)
    arrays[is_given] = values.reshape(is_given.sum(), *shape)
    return arrays
