"""The disk of an SQLite database, which must stay usable when it is full.

Even deleting a row takes room, for the write-ahead log. So a file beside the database holds some
in reserve, and lends it to the writes that free room or that say why a job has stopped.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from stepsmith_shared.database import OUTAGE, Database

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

_MIB = 2**20
_LEAST_RESERVE_MIB, _MOST_RESERVE_MIB = 4, 256


def is_full(folder: Path) -> bool:
    """By trying to write, as the count of free bytes knows nothing of a user's quota."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_MIB))
    except OSError as error:
        return error.errno in NO_ROOM
    return False


class DatabaseDisk:
    """With Postgres, whose disk is its own business, it is never full and lends nothing."""

    def __init__(self, database: Database) -> None:
        self._database, self._file = database, database.file

    def trouble(self) -> str | None:
        """What to tell the user, if the disk is full."""
        if self._file and is_full(self._file.parent):
            return f"the disk that holds {self._file.parent} is full"
        return None

    def keep_reserve(self) -> None:
        if self._file:
            with _lock_of(self._file):
                _fill_reserve(self._file)

    @contextmanager
    def reserve_lent(self) -> Iterator[None]:
        """Half is lent, as another program may snatch it. What is left is taken back after."""
        if self._file is None:
            yield
            return
        with ExitStack() as loan:
            loan.enter_context(_lock_of(self._file))
            free = shutil.disk_usage(self._file.parent).free
            if free < _reserve_mib(self._file) * _MIB or self.trouble():
                with _reserve_of(self._file).open("ab") as reserve:
                    reserve.truncate(reserve.tell() // 2)
                loan.callback(_fill_reserve, self._file)
                loan.callback(self._empty_the_log)
            else:
                loan.close()
            yield

    def _empty_the_log(self) -> None:
        """Only then do deleted rows give their room back."""
        with suppress(*OUTAGE), self._database.outside_a_transaction() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _reserve_of(database_file: Path) -> Path:
    return Path(f"{database_file}-reserve")


def _lock_of(database_file: Path) -> FileLock:
    # A request may take it in one thread and release it in another.
    return FileLock(f"{database_file}-reserve.lock", thread_local=False)


def _reserve_mib(database_file: Path) -> int:
    """A deletion may write as many pages to the log as it frees, and gets half of this."""
    size = 0
    for file in (database_file, Path(f"{database_file}-wal")):
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return min(_LEAST_RESERVE_MIB + 2 * size // _MIB, _MOST_RESERVE_MIB)


def _fill_reserve(database_file: Path) -> None:
    """As far as there is room. The bytes are random, as some file systems store no zeros."""
    size = _reserve_mib(database_file) * _MIB
    with suppress(OSError), _reserve_of(database_file).open("ab", buffering=0) as reserve:
        while reserve.tell() < size:
            reserve.write(os.urandom(_MIB))
        reserve.truncate(size)
