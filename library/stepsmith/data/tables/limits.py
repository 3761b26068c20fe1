"""How large a table may be. Within these, reading one takes at most 6 GiB of memory."""

from stepsmith.data.ingest.limits import refuse_above

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 150_000_000
MAX_BYTES = 2 * 2**30
"""Of a file, and of its content once that is unpacked."""
MAX_NAME_LENGTH = 200
DATABASE_BYTES = 4 * 2**30
"""What DuckDB may hold, since a few bytes of Parquet can stand for any amount of text."""


def check_shape(rows: int, columns: int) -> None:
    refuse_above(MAX_ROWS, rows, "rows")
    refuse_above(MAX_COLUMNS, columns, "columns")
    refuse_above(MAX_CELLS, rows * columns, "cells")


def check_bytes(size: int) -> None:
    refuse_above(MAX_BYTES, size, "bytes, which is the limit for a table, packed or unpacked")
