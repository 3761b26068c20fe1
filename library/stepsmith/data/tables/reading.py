"""Read a table from a file, a data frame or a mapping of columns."""

import io
import os
import tarfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any, TypeAlias

from stepsmith.data.ingest import arrays, entries
from stepsmith.data.tables import limits, parquet
from stepsmith.data.tables.columns import named_columns, npz_columns, read_columns
from stepsmith.data.tables.conversion import as_written, converted
from stepsmith.data.tables.database import RawTable, scratch_file, sealed_database
from stepsmith.data.tables.delimited import read_delimited
from stepsmith.data.tables.facts import ColumnFormat
from stepsmith.data.tables.names import found_name, no_column
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.table import Table, facts_of
from stepsmith.data.tables.writing import cells_as_text
from stepsmith.errors import InputError

__all__ = [
    "TableSource",
    "facts_of",
    "is_table",
    "read_as_written",
    "read_table",
    "read_whole_table",
]

TableSource: TypeAlias = Any
"""A path, an open binary file, a pandas or Polars data frame, or a mapping of columns."""

_PACKED = (b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ")


def read_table(
    source: TableSource,
    formats: Sequence[ColumnFormat] | None = None,
    optional: Collection[str] = (),
    options: TableOptions | None = None,
) -> Table:
    """With `formats`, just those columns, as those types. The `optional` ones may be absent."""
    options = options or TableOptions()
    with _raw_table(source, options, tidy=True) as raw:
        for name in options.text:
            if name not in raw.columns:
                raise no_column(name, raw.columns)
        if formats is None:
            return converted(raw, {}, options)
        columns, others = {}, raw.columns.keys() - {each.name for each in formats}
        for name in (each.name for each in formats):
            if found := name if name in raw.columns else found_name(name, others):
                columns[name] = raw.columns[found]
            elif name not in optional:
                raise no_column(name, raw.columns)
        trained = {each.name: each for each in formats if each.name in columns}
        return converted(replace(raw, columns=columns), trained, options)


def read_whole_table(source: TableSource, options: TableOptions | None = None) -> Table:
    """A table to train on, which cannot be empty."""
    table = read_table(source, options=options)
    if len(table.columns) < 2:
        raise InputError(
            "the file is not a zip, tar or npz of images, nor a table: a table needs a header "
            f"with at least 2 columns, but this has only {list(table.columns)}"
        )
    if not table.rows:
        raise InputError("the table has a header, but no rows")
    return table


def read_as_written(source: TableSource, options: TableOptions) -> dict[str, list[str]]:
    """The rows that `read_table` gives, with each cell as text."""
    with _raw_table(source, options, tidy=False) as raw:
        return {name: cells_as_text(as_written(name, x)) for name, x in raw.columns.items()}


def is_table(file: IO[bytes]) -> bool:
    """Whatever is not an archive, and an `.npz` other than one of `images` and `labels`."""
    start = _start(file)
    if start.startswith(b"PK") and zipfile.is_zipfile(file):
        try:
            archive = entries.open_zip(file)
        except (*entries.ARCHIVE_ERRORS, NotImplementedError, OSError):
            return False
        return arrays.is_npz(archive) and not {"images.npy", "labels.npy"} <= {*archive.namelist()}
    return not start.startswith(_PACKED) and not tarfile.is_tarfile(file)


@contextmanager
def _raw_table(source: TableSource, options: TableOptions, tidy: bool) -> Iterator[RawTable]:
    """Unless it is to be `tidy`, a text file's cells stay exactly as they were written."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            if not os.path.isfile(path := os.path.expanduser(source)):
                raise InputError(f"there is no file {os.fspath(source)[:200]!r}")
            source = stack.enter_context(open(path, "rb"))
        file: Any = source if isinstance(source, io.IOBase) else None
        if file is None:
            yield read_columns(named_columns(source), stack.enter_context(sealed_database()))
            return
        limits.check_bytes(file.seek(0, io.SEEK_END))
        if (start := _start(file)).startswith(_PACKED):
            yield read_columns(_unpacked(file), stack.enter_context(sealed_database()))
            return
        copy = stack.enter_context(scratch_file())
        database = stack.enter_context(sealed_database(copy))
        if start.startswith(parquet.MAGIC + b"\x15"):
            yield parquet.read_parquet(file, copy, database)
        else:
            yield read_delimited(file, copy, database, options, tidy)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def _arrays_in(file: IO[bytes]) -> zipfile.ZipFile | None:
    """A column's name may have a slash, which `arrays.is_npz` would take for a folder."""
    if not zipfile.is_zipfile(file):
        return None
    names = (archive := entries.open_zip(file)).namelist()
    return archive if names and all(name.endswith(".npy") for name in names) else None


def _unpacked(file: IO[bytes]) -> list[tuple[str, Any]]:
    try:
        if not (archive := _arrays_in(file)):
            raise InputError(
                "the file is an archive or a workbook, not a table; unpack it, or save it as CSV"
            )
        return npz_columns(archive)
    except (*entries.ARCHIVE_ERRORS, NotImplementedError, RuntimeError, MemoryError) as error:
        raise InputError(f"the .npz is damaged or cut short: {error}") from None
