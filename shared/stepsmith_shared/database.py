"""Transactions and the clock, on SQLite and on Postgres."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from stepsmith_shared.errors import SetupError
from stepsmith_shared.retrying import retried

T = TypeVar("T")

OUTAGE = (sa.exc.OperationalError, sa.exc.TimeoutError)
"""What SQLAlchemy raises when the database cannot be reached or is too busy."""


class now(sa.sql.expression.FunctionElement[float]):  # noqa: N801
    """The database's clock, in seconds: the one clock that all hosts share."""

    type = sa.Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"  # CURRENT_TIMESTAMP moves in whole seconds


@compiles(now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(re.sub("^postgres(ql)?:", "postgresql+psycopg:", url))
            # An unescaped @ in the password would put the rest of it in the host, and in errors.
            if "@" in (parsed.host or "") or parsed.get_backend_name() not in _ENGINES:
                raise ValueError
            self.engine = _ENGINES[parsed.get_backend_name()](parsed)
        except ModuleNotFoundError as error:
            raise SetupError(
                f"the database needs {error.name}; install the `postgres` extra"
            ) from None
        except (sa.exc.ArgumentError, ValueError):
            raise SetupError(
                "STEPSMITH_DATABASE_URL should start sqlite:/// or postgresql://, "
                "with any @ in the password written as %40"
            ) from None
        self.is_sqlite = self.engine.name == "sqlite"
        self.file = Path(parsed.database).absolute() if self.is_sqlite and parsed.database else None
        snapshot = {"begin": "BEGIN"} if self.is_sqlite else {"isolation_level": "REPEATABLE READ"}
        self._reader = self.engine.execution_options(**snapshot)
        # SQLite's writers poll for its lock, and in a crowd some would starve. Here they queue.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A transaction in which every query sees the same moment."""
        return self._reader.begin()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._turn, self.engine.begin() as connection:
            yield connection

    def outside_a_transaction(self) -> sa.Connection:
        """For SQLite's upkeep, which cannot run inside one."""
        return self.engine.execution_options(begin="").connect()

    def shrink_when_rows_go(self) -> None:
        """An SQLite file otherwise keeps the room of deleted rows. It is rebuilt once for this."""
        # With no room for the rebuilding, it is tried again at the next start.
        with suppress(*OUTAGE), self.outside_a_transaction() as connection:
            if not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar():
                connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
                connection.exec_driver_sql("VACUUM")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    # The driver's own transactions start late and lose updates, so BEGIN is sent by hand.
    engine = sa.create_engine(url, connect_args={"timeout": 30, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")  # after a large deletion

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A writer takes the lock first: upgrading a read lock fails at once, without waiting.
        if statement := connection.get_execution_options().get("begin", "BEGIN IMMEDIATE"):
            connection.exec_driver_sql(statement)

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    # The last of these frees the rows of a process that froze inside a transaction.
    timeouts = {
        "connect_timeout": "5",
        "tcp_user_timeout": "15000",
        "keepalives_idle": "15",
        "options": "-c idle_in_transaction_session_timeout=10s",
    }
    engine = sa.create_engine(url.set(query=timeouts | dict(url.query)), pool_pre_ping=True)

    @sa.event.listens_for(engine, "handle_error")
    def as_outage(context: sa.engine.ExceptionContext) -> Exception | None:
        """The driver has other classes for some ways of losing the connection, such as that one."""
        if context.is_disconnect and not context.is_pre_ping:
            return sa.exc.OperationalError(None, None, context.original_exception)
        return None

    return engine


_ENGINES = {"sqlite": _sqlite_engine, "postgresql": _postgres_engine}


def through_outages(action: Callable[[], T]) -> T:
    """Repeat an action that is safe to repeat, until the database answers."""
    return retried(
        action,
        lambda error: isinstance(error, OUTAGE),
        lambda error: f"Waiting for the database: {outage_cause(error)}",
    )


def is_for_want_of_room(error: Exception) -> bool:
    """Whether the driver says that the database's disk is full."""
    cause = getattr(error, "orig", None)
    return (
        getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(cause, "sqlstate", None) == "53100"  # Postgres's disk_full
    )


def outage_cause(error: BaseException) -> str:
    """The driver's first line, without the statement and its values."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
