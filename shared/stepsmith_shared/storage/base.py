"""What the service needs of storage. Every failure is a `StorageError`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol, TypeVar

from stepsmith_shared.disk import NO_ROOM
from stepsmith_shared.errors import DiskFullError, MissingFileError, StorageError
from stepsmith_shared.retrying import retried

T = TypeVar("T")


class Storage(Protocol):
    folder: Path | None
    """Where it lies, if that is on a disk of this machine."""

    def write(self, path: str, content: bytes | IO[bytes]) -> None:
        """The file appears whole, or not at all."""

    def read(self, path: str) -> bytes: ...

    def open(self, path: str, read_ahead: bool = True) -> AbstractContextManager[IO[bytes]]:
        """For reading here and there in a large file. Reading ahead may fetch megabytes more."""

    def files_in(self, folder: str) -> list[str]: ...

    def remove(self, paths: Iterable[str]) -> None:
        """Files or folders; those that are already gone are no error."""

    def check(self) -> None: ...


@contextmanager
def explained(
    action: str, path: str, failures: tuple[type[Exception], ...] = (OSError,)
) -> Iterator[None]:
    try:
        yield
    except failures as error:
        # Never the whole message, which can hold a signed URL.
        cause = getattr(error, "strerror", None) or type(error).__name__
        kind = MissingFileError if isinstance(error, FileNotFoundError) else StorageError
        if getattr(error, "errno", None) in NO_ROOM:
            kind, cause = DiskFullError, f"the disk is full ({cause})"
        raise kind(f"storage could not {action} {path}: {cause}") from None


def patiently(action: Callable[[], T], seconds: float) -> T:
    """Wait for storage that is full or away, so that a short outage fails no job."""
    return retried(
        action,
        lambda error: isinstance(error, StorageError) and not isinstance(error, MissingFileError),
        lambda error: f"Waiting: {error}",
        seconds,
    )
