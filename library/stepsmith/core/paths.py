"""Where stepsmith keeps files on this machine."""

import errno
import io
import os
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import IO

import platformdirs


def home_location() -> Path:
    folder = os.environ.get("STEPSMITH_HOME") or platformdirs.user_data_dir("stepsmith")
    return Path(folder).expanduser().absolute()


def home() -> Path:
    """The folder for everything embedded. It is created private to its user."""
    path = home_location()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def data_dir() -> Path:
    folder = os.environ.get("STEPSMITH_DATA_DIR") or home() / "data"
    return Path(folder).expanduser().absolute()


def backbone_dir() -> Path:
    folder = os.environ.get("STEPSMITH_BACKBONE_DIR") or home() / "backbones"
    return Path(folder).expanduser().absolute()


def as_stream(content: bytes | IO[bytes]) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content


def check_writable(path: Path) -> None:
    """To fail before the work whose result goes there, not after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    tempfile.TemporaryFile(dir=path.parent).close()


def write_whole(path: Path, content: bytes | IO[bytes]) -> None:
    """Write so that a reader, or a crash, never leaves or sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not the process id, which writers in different containers can share.
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            shutil.copyfileobj(as_stream(content), file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
