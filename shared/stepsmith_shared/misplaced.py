"""The database that release 0.1.0 put outside a home with `?` or `%` in its path.

It read the path as part of a URL. So the homes `exp?1` and `exp?2` shared the file `exp`, and
`my%20home` used the database of `my home`.
"""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

log = logging.getLogger(__name__)


def bring_home(database_file: Path) -> None:
    """Copy it into a home that has no database yet. The original stays, as others may share it."""
    misplaced = Path(unquote(str(database_file).partition("?")[0]))
    if misplaced == database_file or _has_jobs_table(database_file):
        return
    if _has_jobs_table(misplaced):
        with (
            closing(sqlite3.connect(misplaced)) as source,
            closing(sqlite3.connect(database_file)) as copy,
        ):
            source.backup(copy)
        log.warning(
            "Release 0.1.0 kept this home's database outside it, in %s. It is now copied to %s, "
            "and the original is left in place. If another home shared it, that home's jobs and "
            "datasets are listed here too, but their files are only there.",
            misplaced,
            database_file,
        )


def _has_jobs_table(file: Path) -> bool:
    if not file.is_file():
        return False
    with closing(sqlite3.connect(file)) as connection:
        try:
            return bool(connection.execute("PRAGMA table_info(jobs)").fetchall())
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname != "SQLITE_NOTADB":  # it may be busy, and hold many jobs
                raise
            return False
