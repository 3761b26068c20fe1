"""Where stepsmith keeps files on this machine."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder for everything embedded. It is created private to its user."""
    folder = os.environ.get("STEPSMITH_HOME") or platformdirs.user_data_dir("stepsmith")
    path = Path(folder).expanduser().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def data_dir() -> Path:
    folder = os.environ.get("STEPSMITH_DATA_DIR") or home() / "data"
    return Path(folder).expanduser().absolute()


def write_whole(path: Path, content: bytes) -> None:
    """Write so that a reader, or a crash, never leaves or sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
