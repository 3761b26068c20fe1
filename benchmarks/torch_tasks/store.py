"""Finished work, one small file each, shared by any number of processes."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stepsmith.core.paths import write_whole


class NotReadyError(Exception):
    """Another process is at work on it, or the store only reads."""


class Store:
    def __init__(self, folder: Path, only_reads: bool = False) -> None:
        self._folder, self._only_reads = folder, only_reads

    def get(self, task: str, name: str, compute: Callable[[], Any]) -> Any:
        path = self._path(task, name)
        if not path.exists():
            if self._only_reads:
                raise NotReadyError(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with FileLock(path.with_suffix(".lock"), blocking=False):
                    if not path.exists():
                        self.put(task, name, compute())
            except Timeout:
                raise NotReadyError(path) from None
        return self.read(task, name)

    def put(self, task: str, name: str, value: Any) -> None:
        write_whole(self._path(task, name), json.dumps(value).encode())

    def read(self, task: str, name: str) -> Any:
        try:
            return json.loads(self._path(task, name).read_text())
        except FileNotFoundError as error:
            raise NotReadyError(error.filename) from None

    def _path(self, task: str, name: str) -> Path:
        return self._folder / re.sub(r"\W+", "-", task.lower()) / f"{name}.json"
