"""A table as it is stored: a plain zip of an index and one member a column, so each loads alone."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from stepsmith.data.tables.facts import ColumnFormat, TableFacts
from stepsmith.data.tables.names import no_column
from stepsmith.data.tables.table import Cells, Table, Texts, facts_of
from stepsmith.data.tables.writing import cells_as_text
from stepsmith.errors import DatasetUnavailableError, InputError

FORMAT_VERSION = 1
_INDEX = "index.json"
_SAMPLE_ROWS = 20
_SAMPLE_CHARACTERS = 200


class Index(BaseModel):
    format_version: int = FORMAT_VERSION
    facts: TableFacts
    samples: list[list[str]]


def sample_rows(table: Table) -> list[list[str]]:
    """The first rows as text, to show how they were read."""
    columns = (cells_as_text(cells, slice(_SAMPLE_ROWS), True) for cells in table.columns.values())
    return [[cell[:_SAMPLE_CHARACTERS] for cell in row] for row in zip(*columns, strict=True)]


def write_table(table: Table, file: IO[bytes]) -> TableFacts:
    index = Index(facts=facts_of(table), samples=sample_rows(table))
    with zipfile.ZipFile(file, "w") as archive:
        for place, cells in enumerate(table.columns.values()):
            if isinstance(cells, Texts):
                archive.writestr(f"{place}.json", json.dumps(cells.values, ensure_ascii=False))
            with archive.open(f"{place}.npy", "w", force_zip64=True) as member:
                np.save(member, cells.codes if isinstance(cells, Texts) else cells, False)
        archive.writestr(_INDEX, index.model_dump_json())
    file.flush()
    return index.facts


def read_index(file: IO[bytes]) -> Index:
    with _opened(file) as (_, index):
        return index


def read_stored(file: IO[bytes], names: Sequence[str]) -> Table:
    with _opened(file) as (archive, index):
        places = {column.name: place for place, column in enumerate(index.facts.columns)}
        columns: dict[str, Cells] = {}
        formats: dict[str, ColumnFormat] = {}
        for name in names:
            if name not in places:
                raise no_column(name, places)
            formats[name] = ColumnFormat(**dict(index.facts.columns[places[name]]))
            columns[name] = cells = _array(archive, f"{places[name]}.npy")
            if formats[name].type == "text":
                columns[name] = Texts(cells, json.loads(archive.read(f"{places[name]}.json")))
        return Table(index.facts.rows, columns, formats)


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:  # reading to its end checks its checksum
        return np.lib.format.read_array(member, allow_pickle=False)


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[zipfile.ZipFile, Index]]:
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read(_INDEX))
            if document["format_version"] > FORMAT_VERSION:
                raise DatasetUnavailableError(
                    "the table is from a newer release; upgrade stepsmith"
                )
            yield archive, Index.model_validate(document)
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError):
        raise DatasetUnavailableError("the stored table is damaged; upload it again") from None
