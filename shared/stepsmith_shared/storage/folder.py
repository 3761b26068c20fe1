"""Storage in a folder, which the API and all workers must see."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from stepsmith.core import paths as local_paths
from stepsmith_shared.storage.base import explained


class Folder:
    def __init__(self, root: str) -> None:
        self._root = Path(root).expanduser().absolute()
        self.folder: Path | None = self._root

    def write(self, path: str, content: bytes | IO[bytes]) -> None:
        with explained("write", path):
            local_paths.write_whole(self._root / path, content)

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    @contextmanager
    def open(self, path: str, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        with explained("read", path), (self._root / path).open("rb") as file:
            yield file

    def files_in(self, folder: str) -> list[str]:
        with explained("list", folder):
            files = filter(Path.is_file, (self._root / folder).rglob("*"))
            return [file.relative_to(self._root).as_posix() for file in files]

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with explained("remove", path), suppress(FileNotFoundError):
                target = self._root / path
                shutil.rmtree(target) if target.is_dir() else target.unlink()

    def check(self) -> None:
        with explained("open", "its folder"):
            self._root.mkdir(parents=True, exist_ok=True)
