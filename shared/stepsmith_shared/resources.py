"""What a job's spec can name: uploads and earlier jobs. Never a path or a URL."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import IO, Any

from stepsmith.data.images.dataset_file import read_index
from stepsmith.data.images.facts import DatasetFacts, ListedFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
from stepsmith.data.models.stored import ModelWeights, StoredModel
from stepsmith.data.tables.facts import TableFacts
from stepsmith.data.tables.table import Table
from stepsmith.data.tables.table_file import read_stored
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.resources.base import Resources, not_a_table, not_images
from stepsmith.resources.feature_store import FeatureStore
from stepsmith_shared.database import Database
from stepsmith_shared.errors import ConflictError, MissingFileError, NotFoundError
from stepsmith_shared.feature_store import FeaturesInStorage
from stepsmith_shared.jobs import Job, get_job
from stepsmith_shared.storage.base import Storage, patiently
from stepsmith_shared.storage.layout import dataset_path, model_path, table_path
from stepsmith_shared.uploads import DATASETS, MODELS

_facts_in_files: dict[str, DatasetFacts] = {}
"""Of the uploads of 0.1.0, whose rows lack some. An id never comes to name another upload."""


@dataclass
class ServiceResources(Resources):
    database: Database
    storage: Storage
    max_job_gib: float | None = None
    known_weights: dict[str, Weights] = field(default_factory=dict)
    """Each is read once: a running job's weights change, and a release may change `pretrained`."""
    wait_seconds: float = 0
    """How long pictures and features are waited for, if the storage is full or away."""
    _models: dict[str, StoredModel] = field(default_factory=dict, init=False)

    @property
    def memory_bytes(self) -> int:
        return int(self.max_job_gib * 2**30) if self.max_job_gib else super().memory_bytes

    def weights(self, name: str) -> Weights:
        if name not in self.known_weights:
            self.known_weights[name] = super().weights(name)
        return self.known_weights[name]

    def pictures(
        self, name: str, split: str, keys: Iterable[str], preprocessing: Preprocessing
    ) -> Pixels:
        read = partial(super().pictures, name, split, list(keys), preprocessing)
        return patiently(read, self.wait_seconds)

    def feature_store(self, name: str, method: str) -> FeatureStore:
        return FeaturesInStorage(self.database, self.storage, name, method, self.wait_seconds)

    def model(self, name: str) -> StoredModel:
        if name not in self._models:
            try:
                with self.database.read() as connection:
                    has_weights = MODELS.get(connection, name).facts.has_weights
                    config = MODELS.details(connection, name)["config"]
            except NotFoundError as error:
                raise InputError(f"{error}; upload it, and name it by its id") from None
            weights = _WeightsInStorage(self.storage, name) if has_weights else None
            self._models[name] = StoredModel(config, weights)
        return self._models[name]

    def _own_weights(self, name: str) -> Weights:
        try:
            with self.database.read() as connection:
                job = get_job(connection, name)
            return Weights.from_bytes(read_weights(self.database, self.storage, job))
        except (NotFoundError, ConflictError) as error:
            raise InputError(str(error)) from None

    def _own_facts(self, name: str) -> DatasetFacts:
        if (facts := self._uploaded(name)) is None:
            raise self._no_dataset(name, ", and the ids of uploads")
        if isinstance(facts, TableFacts):
            raise not_images(name)
        if isinstance(facts, DatasetFacts):
            return facts
        if name not in _facts_in_files:
            with self._own_file(name) as file:
                _facts_in_files[name] = read_index(file).facts
        return _facts_in_files[name]

    def _own_table_facts(self, name: str) -> TableFacts:
        if (facts := self._uploaded(name)) is None:
            raise self._no_table(name, "; upload it, and name it by its id")
        if isinstance(facts, ListedFacts):
            raise not_a_table(name)
        return facts

    def _own_table(self, name: str, columns: Sequence[str]) -> Table:
        with self.storage.open(table_path(name)) as file:
            return read_stored(file, columns)

    def _uploaded(self, name: str) -> ListedFacts | TableFacts | None:
        try:
            with self.database.read() as connection:
                return DATASETS.get(connection, name).facts
        except NotFoundError:
            return None

    def _own_file(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return self.storage.open(dataset_path(name))


class _WeightsInStorage(Mapping[str, Any]):
    """They are read when one is first needed, so checking a spec does not load them."""

    def __init__(self, storage: Storage, model_id: str) -> None:
        self._storage, self._path = storage, model_path(model_id)

    @cached_property
    def _arrays(self) -> ModelWeights:
        return StoredModel.from_bytes(self._storage.read(self._path)).weights or {}

    def __getitem__(self, name: str) -> Any:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def read_weights(database: Database, storage: Storage, job: Job) -> bytes:
    while (path := job.weights_path) is not None:
        try:
            return storage.read(path)
        except MissingFileError:  # a running job may have just replaced the file
            with database.read() as connection:
                job = get_job(connection, job.id)
            if job.weights_path == path:
                raise
    raise ConflictError(f"job {job.id} has saved no weights: its status is {job.status}")
