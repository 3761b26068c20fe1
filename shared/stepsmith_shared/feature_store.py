"""A backbone's features in the service's storage. They lie in their dataset's folder."""

from contextlib import suppress
from dataclasses import dataclass

from stepsmith.errors import DatasetUnavailableError
from stepsmith_shared.database import OUTAGE, Database
from stepsmith_shared.errors import MissingFileError, NotFoundError, StorageError
from stepsmith_shared.leftovers import clean, note_leftovers
from stepsmith_shared.storage.base import Storage, patiently
from stepsmith_shared.storage.layout import dataset_folder, features_folder
from stepsmith_shared.uploads import DATASETS


@dataclass(frozen=True)
class FeaturesInStorage:
    database: Database
    storage: Storage
    dataset_id: str
    method: str
    wait_seconds: float
    """For storage that is full or away."""

    def names(self) -> list[str]:
        paths = patiently(lambda: self.storage.files_in(self._folder), self.wait_seconds)
        return [path.rpartition("/")[2] for path in paths]

    def read(self, name: str) -> bytes | None:
        with suppress(MissingFileError):
            return patiently(lambda: self.storage.read(self._at(name)), self.wait_seconds)
        return None

    def write(self, name: str, content: bytes) -> None:
        try:
            patiently(lambda: self.storage.write(self._at(name), content), self.wait_seconds)
        finally:
            with suppress(*OUTAGE):  # A deletion leaves a note, which brings the folder up again.
                self._undo_if_the_dataset_is_gone()

    def remove(self, name: str) -> None:
        with suppress(StorageError):
            self.storage.remove([self._at(name)])

    def _undo_if_the_dataset_is_gone(self) -> None:
        """A worker that froze can wake long after its job has ended and its dataset was deleted.

        This comes after the write, so that either the deletion sees the file or this sees it.
        """
        if self.dataset_id in DATASETS.built_in:
            return
        with suppress(NotFoundError), self.database.read() as connection:
            DATASETS.get(connection, self.dataset_id)
            return
        with self.database.write() as connection:
            note_leftovers(connection, place := dataset_folder(self.dataset_id))
        clean(self.database, self.storage, place)
        raise DatasetUnavailableError(f"the dataset {self.dataset_id} has been deleted")

    @property
    def _folder(self) -> str:
        return features_folder(self.dataset_id, self.method)

    def _at(self, name: str) -> str:
        return f"{self._folder}/{name}"
