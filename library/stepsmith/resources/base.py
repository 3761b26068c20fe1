"""What a spec can name: datasets, task families, and an earlier φ to start from."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Any

import psutil

from stepsmith.core.cores import usable_cores
from stepsmith.data.images.albums import Album, StoredAlbum
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.data.images.dataset import Dataset
from stepsmith.data.images.dataset_file import read_dataset
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
from stepsmith.data.models.stored import StoredModel
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.facts import TableFacts
from stepsmith.data.tables.names import no_column
from stepsmith.data.tables.reading import read_whole_table
from stepsmith.data.tables.table import Table, facts_of
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.resources.families import Family, installed_family
from stepsmith.resources.feature_store import FeaturesInHome, FeatureStore

PRETRAINED = "pretrained"
PRETRAINED_PATH = Path(__file__).parents[1] / "pretrained.safetensors"
PRETRAINED_V1_PATH = PRETRAINED_PATH.with_name("pretrained_v1.safetensors")
"""The φ that 0.1.0 shipped. That release's optimizer states need it, as they hold none."""
_OPENING_AN_ALBUM = threading.Lock()


class Resources:
    """What is built in or installed. The library adds local files, and the service its uploads.

    A name that is not found is an `InputError`.
    """

    must_finish = False
    """A job that 0.1.0 began is not refused for having too few unseen images."""

    @property
    def cores(self) -> int:
        """Of the machine that a job runs on."""
        return usable_cores()

    @property
    def memory_bytes(self) -> int:
        """What a job may use."""
        return int(psutil.virtual_memory().total)

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """For what a spec's defaults and checks would otherwise each work out from the data."""
        return {}

    def splits(self, name: str) -> dict[str, DatasetFacts]:
        if name in BUILT_IN_TABLES:
            raise not_images(name)
        return BUILT_IN.get(name) or {STANDARD: self._own_facts(name)}

    def dataset(self, name: str, split: str, preprocessing: Preprocessing) -> Dataset:
        if name not in BUILT_IN:
            with self._own_file(name) as file:
                return read_dataset(file, preprocessing)
        from stepsmith.data.images.built_in import load_dataset  # scikit-learn is slow to import

        return load_dataset(name, split, preprocessing)

    def pictures(
        self, name: str, split: str, keys: Iterable[str], preprocessing: Preprocessing
    ) -> Pixels:
        """Only the images with these `ImageClass.keys`, as `dataset` would give them.

        An image has the same key in every split. Several threads may call this at once.
        """
        with _OPENING_AN_ALBUM:
            if (Album, name) not in self.memo:
                self.memo[Album, name] = self._album(name)
        album: Album = self.memo[Album, name]
        return album.pictures(keys, preprocessing)

    def feature_store(self, name: str, method: str) -> FeatureStore:
        """For a dataset's features, where `method` names all else that they depend on.

        The keys of a user's own images name their content, so all such datasets share one store.
        """
        return FeaturesInHome(f"{method}/{name if name in BUILT_IN else 'own'}")

    def table_facts(self, name: str) -> TableFacts:
        if name in BUILT_IN:
            raise not_a_table(name)
        if name in BUILT_IN_TABLES:
            return facts_of(built_in_table(name))
        return self._own_table_facts(name)

    def table(self, name: str, columns: Sequence[str]) -> Table:
        """With only those columns. Their arrays may be shared, and must not be changed."""
        if name in BUILT_IN_TABLES:
            return selected(built_in_table(name), columns)
        self.table_facts(name)
        return self._own_table(name, columns)

    def weights(self, name: str) -> Weights:
        if name == PRETRAINED:
            return Weights.read(PRETRAINED_PATH)
        return self._own_weights(name)

    def model(self, name: str) -> StoredModel:
        raise InputError(f"there is no model {name[:64]!r}")

    def family(self, name: str) -> Family:
        return installed_family(name)

    def _album(self, name: str) -> Album:
        if name not in BUILT_IN:
            return StoredAlbum(partial(self._own_file, name))
        from stepsmith.data.images.built_in import load_album

        return load_album(name)

    def _own_facts(self, name: str) -> DatasetFacts:
        raise self._no_dataset(name, "")

    def _own_weights(self, name: str) -> Weights:
        raise InputError(f"there are no weights {name[:64]!r}")

    def _own_file(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """The stored dataset, which no other thread moves in while the `with` block lasts."""
        raise self._no_dataset(name, "")

    def _own_table_facts(self, name: str) -> TableFacts:
        raise self._no_table(name, "")

    def _own_table(self, name: str, columns: Sequence[str]) -> Table:
        raise self._no_table(name, "")

    def _no_table(self, name: str, otherwise: str) -> InputError:
        built_in = f" (built in: {', '.join(BUILT_IN_TABLES)})" if BUILT_IN_TABLES else ""
        return InputError(f"there is no table {name[:200]!r}{otherwise}{built_in}")

    def _no_dataset(self, name: str, otherwise: str) -> InputError:
        return InputError(
            f"{name[:200]!r} is not a dataset; there are {', '.join(BUILT_IN)}{otherwise}"
        )


def built_in_table(name: str) -> Table:
    return _read_once(BUILT_IN_TABLES[name])


@cache
def _read_once(columns: Callable[[], Mapping[str, Any]]) -> Table:
    return read_whole_table(columns())


def selected(table: Table, names: Sequence[str]) -> Table:
    for name in names:
        if name not in table.columns:
            raise no_column(name, table.columns)
    formats = {name: table.formats[name] for name in names}
    return Table(table.rows, {name: table.columns[name] for name in names}, formats)


def not_images(name: str) -> InputError:
    return InputError(
        f"{name[:200]!r} is a table, but this task needs images. To learn from a table, name its "
        "`target` column in a task of the kind `table`"
    )


def not_a_table(name: str) -> InputError:
    return InputError(
        f"{name[:200]!r} holds images, but this task needs a table. To learn from images, use a "
        "task of the kind `few_shot`"
    )
