"""A DuckDB in memory that can open one nameless file, and no other file, address or extension."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.core import paths
from stepsmith.core.cores import usable_cores
from stepsmith.data.tables import limits
from stepsmith.errors import TooLargeError

_MAX_THREADS = 4


class QueryError(Exception):
    """DuckDB's own message, which a reader of files turns into one for the user."""


class Database:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with _translated_errors():
            return list(self._connection.execute(query, parameters).fetchall())

    def arrays(self, query: str) -> list[Any]:
        """One for each column of the result, masked where it is null."""
        with _translated_errors():
            return list(self._connection.execute(query).fetchnumpy().values())

    def add_text(self, table: str, cells: NDArray[Any]) -> "TextColumn":
        self._connection.register("given", {"cell": cells})
        self.rows(f"CREATE TABLE {table} AS SELECT {tidied('cell::VARCHAR')} AS cell FROM given")
        self._connection.unregister("given")
        return TextColumn(self, table, "cell")


@dataclass(frozen=True)
class TextColumn:
    """Cells whose type is not yet known. Its SQL names are ours, and never come from a file."""

    database: Database
    table: str
    column: str

    @property
    def cells(self) -> str:
        """A subquery of each cell `x` and its `place`."""
        return f"(SELECT {self.column} AS x, rowid AS place FROM {self.table})"

    def converted(self, expression: str, empty: Any) -> NDArray[Any]:
        """The value of an expression in `x`, for each cell."""
        [values] = self.database.arrays(f"SELECT {expression} FROM {self.cells}")
        return np.asarray(np.ma.filled(values, empty))

    def coded(self, expression: str = "x") -> tuple[NDArray[Any], NDArray[Any]]:
        """Each cell's place among the different cells, or −1; and an expression's value at each."""
        self.database.rows(
            "CREATE OR REPLACE TABLE different AS "
            f"SELECT DISTINCT x FROM {self.cells} WHERE x IS NOT NULL ORDER BY x"
        )
        places, found = self.database.arrays(
            "SELECT place, coalesce(different.rowid, -1)::INTEGER "
            f"FROM {self.cells} LEFT JOIN different USING (x)"
        )
        codes = np.empty(len(places), np.int32)
        codes[places] = found
        return codes, self.database.arrays(f"SELECT {expression} FROM different")[0]


RawColumn: TypeAlias = NDArray[Any] | TextColumn


@dataclass(frozen=True)
class RawTable:
    rows: int
    columns: dict[str, RawColumn]
    notes: tuple[str, ...] = ()
    delimiter: str | None = None


def tidied(cell: str) -> str:
    """SQL for a cell without the spaces around it, with its accents composed, and null if empty."""
    return rf"nullif(nfc_normalize(trim({cell}, E' \t\n\r' || chr(160) || chr(0))), '')"


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    # In the home, since the system's temporary folder is often memory.
    with tempfile.TemporaryFile(dir=paths.home()) as file:
        yield file


def path_of(file: IO[bytes]) -> str:
    """DuckDB never sees a file's own name, which it might take for a pattern or an address."""
    file.flush()
    file.seek(0)  # on macOS, all who open this path share one position
    return f"/dev/fd/{file.fileno()}"


@contextmanager
def sealed_database(readable: IO[bytes] | None = None) -> Iterator[Database]:
    import duckdb  # only for those who read a table

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "memory_limit": f"{limits.DATABASE_BYTES}B",
        "threads": min(usable_cores(), _MAX_THREADS),
    }
    with duckdb.connect(config=settings) as connection:
        database = Database(connection)
        database.rows("SET allowed_paths = ?", [path_of(readable)] if readable else [])
        database.rows(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = false; "
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        yield database


@contextmanager
def _translated_errors() -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.OutOfMemoryException:
        raise TooLargeError(
            f"reading the table takes more than {limits.DATABASE_BYTES:,} bytes of memory; "
            "leave out some rows, or columns of long text"
        ) from None
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise QueryError(str(error)) from None
