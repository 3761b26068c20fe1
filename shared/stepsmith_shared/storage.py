"""Weights, checkpoints and datasets, in a folder or anything else that fsspec reaches."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stepsmith import paths
from stepsmith_shared.errors import MissingFileError, SetupError, StorageError


def job_folder(job_id: str) -> str:
    return f"jobs/{job_id}"


def first_weights_path(job_id: str) -> str:
    """The job's own copy of its `init_from`, which may go on training or be deleted."""
    return f"{job_folder(job_id)}/init.safetensors"


def dataset_path(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


class Storage:
    def __init__(self, url: str) -> None:
        try:
            self._files, self._root = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise SetupError(f"STEPSMITH_STORAGE_URL: {error}") from None

    def write(self, path: str, content: bytes | IO[bytes]) -> None:
        with explained("write", path):
            if isinstance(self._files, LocalFileSystem):  # fsspec does not wait for the disk
                paths.write_whole(Path(self._root, path), content)
            else:
                with self._files.open(f"{self._root}/{path}", "wb") as file:
                    shutil.copyfileobj(paths.as_stream(content), file)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with explained("read", path), self._files.open(f"{self._root}/{path}") as file:
            yield file

    def read(self, path: str) -> bytes:
        with explained("read", path):
            return bytes(self._files.cat_file(f"{self._root}/{path}"))

    def remove(self, paths: Iterable[str]) -> None:
        """Files or folders; those that are already gone are no error."""
        for path in paths:
            with explained("remove", path), suppress(FileNotFoundError):
                self._files.rm(f"{self._root}/{path}", recursive=True)

    def check(self) -> None:
        with explained("open", "its folder"):
            self._files.makedirs(self._root, exist_ok=True)


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or type(error).__name__
        kind = MissingFileError if isinstance(error, FileNotFoundError) else StorageError
        raise kind(f"storage could not {action} {path}: {cause}") from error
