"""CSV and its relatives, as columns of text.

DuckDB finds the delimiter and parses the file. Its other guesses are switched off, because they
lose data unsaid: it takes `#1` for a comment, and skips a header that is shorter than the rows.
"""

import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import IO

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
from stepsmith.data.tables.options import TableOptions
from stepsmith.errors import InputError

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}
_DIALECT = "header = false, comment = '', compression = 'none'"
_QUOTED, _UNQUOTED = """quote = '"', escape = '"' """, "quote = '', escape = ''"
_LAST_LINE = "\x03"
"""Added to the copy. DuckDB drops all that follows an unclosed quote, and this shows it."""
_IS_TOTAL = "regexp_full_match(trim(c0), '(?i)(grand )?(totals?|sum):?')"
_HEAD_ROWS = 100
_CHUNK = 2**20
_SKIP = "give the option `skip_rows`"

Row = Sequence[str | None]
"""A cell is None if the line ends before it."""


def read_delimited(
    file: IO[bytes], copy: IO[bytes], database: Database, options: TableOptions, tidy: bool
) -> RawTable:
    lines = _copy_as_utf8(file, copy, options)
    try:
        delimiter, width = _layout(database, copy, options)
        limits.check_shape(lines - 1, width)
        copy.seek(0, io.SEEK_END)
        copy.write(f"\n{_LAST_LINE}\n".encode())
        return _load(database, copy, delimiter, width, options, tidy)
    except QueryError as error:
        if not str(error).startswith("Invalid Input"):
            raise
        raise InputError(_explained(str(error), options)) from None


def _copy_as_utf8(file: IO[bytes], copy: IO[bytes], options: TableOptions) -> int:
    """With one kind of line end. Returns the number of lines."""
    encoding = options.encoding or "utf-8"
    try:
        text = io.TextIOWrapper(file, encoding)
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is not a text encoding; one such is cp1252") from None
    lines, chunk = 0, ""
    try:
        for _ in islice(text, options.skip_rows or 0):
            pass
        while more := text.read(_CHUNK):
            chunk = more.replace("\ufeff", "")
            copy.write(chunk.encode())
            lines += chunk.count("\n")
            limits.check_shape(lines - 1, 1)
            limits.check_bytes(copy.tell())
    except UnicodeError:
        raise InputError(
            f"the file is not a zip, tar, npz or Parquet file, nor text in {encoding}, or it is "
            "cut short. If it is a table, save it as CSV in UTF-8, or give the option `encoding` "
            "(Excel on Windows writes cp1252, or utf-16 for Unicode text)"
        ) from None
    finally:
        text.detach()
    if not copy.tell():
        raise InputError("the file is empty")
    return lines + (not chunk.endswith("\n"))


def _layout(database: Database, copy: IO[bytes], options: TableOptions) -> tuple[str, int]:
    """The delimiter, and the number of cells in the longest of the first rows."""

    def sniff(settings: str) -> tuple[str, int]:
        [(delimiter, width)] = database.rows(
            f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_DIALECT}, all_varchar = true, "
            f"sample_size = {_HEAD_ROWS}, {settings})",
            path_of(copy),
        )
        return delimiter, width

    # The sniffer would run out of memory before it had counted very many columns.
    copy.seek(0)
    first_line = copy.readline(_CHUNK)
    limits.check_shape(0, max(first_line.count(each.encode()) for each in _DELIMITERS.values()))
    ragged = "null_padding = true, strict_mode = false"
    if options.delimiter:
        delimiter = _DELIMITERS[options.delimiter]
    else:
        # The first line decides, or decimal commas would outnumber the semicolons.
        delimiter, width = sniff(f"{_QUOTED}, ignore_errors = true")
        if width == 1:  # it may be a title, or a quote may be left open
            delimiter, _ = sniff(f"{_UNQUOTED}, {ragged}")
    return sniff(f"delim = '{delimiter}', {_QUOTED}, {ragged}")


def _load(
    database: Database,
    copy: IO[bytes],
    delimiter: str,
    width: int,
    options: TableOptions,
    tidy: bool,
) -> RawTable:
    columns = [f"c{place}" for place in range(width)]
    types = ", ".join(f"{each}: 'VARCHAR'" for each in columns)
    # No cell equals this `nullstr`, so only the cells that a short line lacks are null.
    lines = (
        f"read_csv(?, {_DIALECT}, {_QUOTED}, auto_detect = false, delim = '{delimiter}', "
        f"columns = {{{types}}}, null_padding = true, parallel = false, nullstr = chr(13)) "
    )
    is_filled = f"regexp_matches(concat({', '.join(columns)}), '[^\\s\\p{{Z}}]')"
    head = database.rows(f"FROM {lines} WHERE {is_filled} LIMIT {_HEAD_ROWS}", path_of(copy))
    if not (head := [row for row in head if row[0] != _LAST_LINE]):
        raise InputError("the file has no header: it is blank, or its first quote is never closed")
    titles = 0 if options.skip_rows is not None else _titles(head)
    header = [cell.strip() for cell in head[titles] if cell is not None]
    _check_header(header, delimiter, options)

    last_named = max(place for place, name in enumerate(header) if name)
    is_long = " OR ".join([f"trim({each}) != ''" for each in columns[len(header) :]] or ["false"])
    cells = ", ".join(f"{tidied(x) if tidy else x} AS {x}" for x in columns[: len(header)])
    database.rows(
        f"CREATE TABLE lines AS SELECT {cells}, c{last_named} IS NULL OR {is_long} AS is_ragged "
        f"FROM {lines} WHERE {is_filled} OFFSET {titles + 1}",
        path_of(copy),
    )
    rows = _checked_rows(database, len(header))
    used = [
        place
        for place, name in enumerate(header)
        if name or database.rows(f"FROM lines WHERE {tidied(f'c{place}')} IS NOT NULL LIMIT 1")
    ]
    names, notes = column_names({place: header[place] for place in used})
    if titles:
        notes.append(f"The lines above the header were skipped, from {_start(head[0])!r} on.")
    found: dict[str, RawColumn] = {
        name: TextColumn(database, "lines", f"c{place}") for place, name in names.items()
    }
    return RawTable(rows, found, tuple(notes), delimiter)


def _titles(head: Sequence[Row]) -> int:
    """The number of rows above the header, which is the first row that is mostly filled."""
    filled = [[bool(cell and cell.strip()) for cell in row] for row in head]
    widest = max(map(sum, filled))
    # A data frame leaves the name of its index empty.
    return next(
        (place for place, row in enumerate(filled) if 2 * sum([True, *row[1:]]) > widest), 0
    )


def _check_header(header: list[str], delimiter: str, options: TableOptions) -> None:
    if not any(header):
        raise InputError(f"the first line names no column; delete it, or {_SKIP}")
    if "\0" in "".join(header):
        raise InputError(
            "the file is not a zip, tar, npz or Parquet file, nor text. If it is a table, save it "
            "as CSV in UTF-8, or give the option `encoding`, such as utf-16-le"
        )
    if not options.delimiter and delimiter == "," and re.search("[;\t]", "".join(header)):
        raise InputError(
            f"the header {_start(header)!r} has two kinds of separator; rename those columns, "
            "or give the option `delimiter`"
        )
    numbers = [name for name in header if re.fullmatch(r"-?\d+([.,]\d+)?", name)]
    is_data = len(numbers) == len(header) or any(re.search("[.,]", each) for each in numbers)
    if is_data and options.skip_rows is None:
        raise InputError(
            f"the first row, {_start(header)!r}, holds numbers and not the columns' names. Add a "
            f"header, or if these are the names, {_SKIP} with the number of lines above them"
        )


def _checked_rows(database: Database, width: int) -> int:
    [(rows, last)] = database.rows("SELECT count(*) - 1, arg_max_null(c0, rowid) FROM lines")
    if last != _LAST_LINE:
        raise InputError(f"a quote in row {rows + 1:,} of the table is never closed")
    database.rows(f"DELETE FROM lines WHERE rowid = {rows}")
    for place, *cells, _ in database.rows("SELECT rowid, * FROM lines WHERE is_ragged LIMIT 1"):
        raise InputError(
            f"row {place + 1:,} of the table, {_start(cells)!r}, does not have the header's "
            f"{width} cells. Mend or delete that row. If there are lines above the header, {_SKIP}"
        )
    if rows > 2 and database.rows(f"SELECT min(rowid) + 1 FROM lines WHERE {_IS_TOTAL}") == [
        (rows,)
    ]:
        raise InputError(
            f"row {rows:,} of the table, the last, is a total of the others; delete it"
        )
    return int(rows)


def _explained(message: str, options: TableOptions) -> str:
    """DuckDB's own message goes on to list its settings, which a user cannot change."""
    cause = re.split(r"\n\s*(?:Possible|The search space)", message)[0].splitlines()
    if not (line := re.search(r"on Line: (\d+)", cause[0])):
        return (
            "the file is not a zip, tar, npz or Parquet file, and cannot be read as CSV either; "
            "if it is a table, look for a quote that is never closed"
        )
    number = int(line[1]) + (options.skip_rows or 0)
    return f"line {number:,} of the file cannot be read as CSV: {cause[-1][:200]}"


def _start(row: Row) -> str:
    return ", ".join(cell for cell in row if cell)[:60]
