"""A real `stepsmith serve`, with a home of its own, for as long as a benchmark needs it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


@contextmanager
def local_service() -> Iterator[tuple[str, psutil.Process]]:
    """Yields its URL and its process."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("STEPSMITH_")}
    command = [Path(sys.executable).with_name("stepsmith"), "serve", "--port", "0"]
    with (
        tempfile.TemporaryDirectory() as home,
        psutil.Popen(
            command, env=env | {"STEPSMITH_HOME": home}, stdout=subprocess.PIPE, text=True
        ) as server,
    ):
        try:
            yield server.stdout.readline().split()[-1], server
        finally:
            server.terminate()
