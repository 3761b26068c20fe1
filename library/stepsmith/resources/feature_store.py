"""Where a backbone's features are kept between jobs."""

import logging
import os
import threading
from contextlib import suppress
from typing import Protocol

from stepsmith.core import paths

log = logging.getLogger(__name__)

HOME_LIMIT_BYTES = 2**30
_KEPT_WHEN_TRIMMED = 0.9


class FeatureStore(Protocol):
    """A folder of small files, which several threads, jobs and machines use at once."""

    def names(self) -> list[str]: ...

    def read(self, name: str) -> bytes | None:
        """None if the file is gone."""

    def write(self, name: str, content: bytes) -> None:
        """The file appears whole, or not at all."""

    def remove(self, name: str) -> None:
        """It is no error if that fails."""


class FeaturesInHome:
    """A cache of limited size. A run goes on without it if it cannot be read or written."""

    def __init__(self, folder: str) -> None:
        self._root = paths.home_location() / "features"
        self._folder = self._root / folder
        self._room_bytes = 0
        self._trimming = threading.Lock()
        self._has_warned = False

    def names(self) -> list[str]:
        with suppress(OSError):
            return os.listdir(self._folder)
        return []

    def read(self, name: str) -> bytes | None:
        with suppress(OSError):
            os.utime(self._folder / name)  # What was used longest ago is the first to go.
        with suppress(OSError):
            return (self._folder / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        try:
            paths.home()
            self._root.mkdir(mode=0o700, exist_ok=True)
            self._make_room(len(content))
            paths.write_whole(self._folder / name, content)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("The features cannot be kept for later runs: %s", error)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()

    def _make_room(self, size: int) -> None:
        """The cache is measured before the first write, and again once it may be full."""
        with self._trimming:
            if size > self._room_bytes:
                self._room_bytes = HOME_LIMIT_BYTES - self._trim()
            self._room_bytes -= size

    def _trim(self) -> int:
        """Returns the bytes that are left, of all backbones and datasets."""
        files = []
        for file in self._root.rglob("*.*"):
            with suppress(FileNotFoundError):  # Another run may be trimming too.
                if not file.is_dir():
                    files.append(((status := file.stat()).st_mtime, status.st_size, file))
        total = sum(size for _, size, _ in files)
        for _, size, file in sorted(files):
            if total <= _KEPT_WHEN_TRIMMED * HOME_LIMIT_BYTES:
                break
            file.unlink(missing_ok=True)
            total -= size
        return total
