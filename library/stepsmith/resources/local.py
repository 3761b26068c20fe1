"""On the user's own machine, a spec may name folders, archives and weights files by path."""

import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from stepsmith.core import paths
from stepsmith.data.images.dataset_file import Index
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.ingest.report import report_skipped
from stepsmith.data.models.conversion import converted
from stepsmith.data.models.stored import StoredModel
from stepsmith.data.tables.facts import TableFacts
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.reading import TableSource, is_table, read_whole_table
from stepsmith.data.tables.table import Table, facts_of
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.resources.base import Resources, not_a_table, not_images, selected
from stepsmith.resources.families import Family

log = logging.getLogger(__name__)


class LocalResources(Resources, ExitStack):
    """Each path is read once, into a temporary file that lasts as long as the `with` block."""

    def __init__(
        self,
        known_weights: dict[str, Weights] | None = None,
        family: Family | None = None,
        folders: Folders | None = None,
        table_options: TableOptions | None = None,
        frames: Mapping[str, TableSource] | None = None,
        models: dict[str, StoredModel] | None = None,
    ) -> None:
        ExitStack.__init__(self)
        self._models = dict(models or {})
        self._weights = known_weights or {}
        self._family, self._folders = family, folders
        self._files: dict[str, tuple[IO[bytes], Index]] = {}
        self._reading = threading.Lock()
        self._table_options, self._frames = table_options, frames or {}
        self._tables: dict[str, tuple[Table, TableFacts]] = {}

    def family(self, name: str) -> Family:
        return self._family or super().family(name)

    def model(self, name: str) -> StoredModel:
        if name not in self._models:
            self._models[name] = converted(name)
        return self._models[name]

    def _own_weights(self, name: str) -> Weights:
        if name not in self._weights:
            if not os.path.isfile(path := os.path.expanduser(name)):
                raise InputError(f"there is no weights file {name[:200]!r}")
            self._weights[name] = Weights.read(path)
        return self._weights[name]

    def _own_facts(self, name: str) -> DatasetFacts:
        return self._ingested(name)[1].facts

    @contextmanager
    def _own_file(self, name: str) -> Iterator[IO[bytes]]:
        with self._reading:
            yield self._ingested(name)[0]

    def _own_table_facts(self, name: str) -> TableFacts:
        if name not in self._tables:
            if not self._is_table(name):
                if os.path.exists(os.path.expanduser(name)):
                    raise not_a_table(name)
                raise self._no_table(name, ", and no such file")
            table = read_whole_table(self._frames.get(name, name), self._table_options)
            self._tables[name] = table, facts_of(table)
            for note in table.notes:
                log.warning(note)
        return self._tables[name][1]

    def _own_table(self, name: str, columns: Sequence[str]) -> Table:
        return selected(self._tables[name][0], columns)

    def _is_table(self, name: str) -> bool:
        if name in self._frames or not os.path.isfile(path := os.path.expanduser(name)):
            return name in self._frames
        with open(path, "rb") as file:
            return is_table(file)

    def _ingested(self, name: str) -> tuple[IO[bytes], Index]:
        if name not in self._files:
            if self._is_table(name):
                self._own_table_facts(name)  # a file that is neither gets its own error
                raise not_images(name)
            if not os.path.exists(path := os.path.expanduser(name)):
                raise self._no_dataset(name, ", and no such folder or archive")
            source = Path(path) if os.path.isdir(path) else self.enter_context(open(path, "rb"))  # noqa: SIM115
            # In the home, since the system's temporary folder is often memory.
            file = self.enter_context(tempfile.TemporaryFile(dir=paths.home()))  # noqa: SIM115
            self._files[name] = file, (index := build_dataset_file(source, file, 0, self._folders))
            report_skipped([each.model_dump() for each in index.skipped], log.warning)
        return self._files[name]
