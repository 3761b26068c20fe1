"""Transactions and the clock, on SQLite and on Postgres."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from stepsmith_shared.errors import SetupError

log = logging.getLogger(__name__)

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
        self.is_sqlite = url.startswith("sqlite")
        try:
            self.engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        except ModuleNotFoundError as error:
            raise SetupError(
                f"the database needs {error.name}; install the `postgres` extra"
            ) from None
        except (sa.exc.ArgumentError, ValueError):
            raise SetupError(
                "STEPSMITH_DATABASE_URL should start sqlite:/// or postgresql://"
            ) from None
        snapshot = {"begin": "BEGIN"} if self.is_sqlite else {"isolation_level": "REPEATABLE READ"}
        self._reader = self.engine.execution_options(**snapshot)

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A transaction in which every query sees the same moment."""
        return self._reader.begin()

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self.engine.begin()


def _sqlite_engine(url: str) -> sa.Engine:
    # The driver's own transactions start late and lose updates, so BEGIN is sent by hand.
    engine = sa.create_engine(url, connect_args={"timeout": 30, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A writer takes the lock first: upgrading a read lock fails at once, without waiting.
        connection.exec_driver_sql(
            connection.get_execution_options().get("begin", "BEGIN IMMEDIATE")
        )

    return engine


def _postgres_engine(url: str) -> sa.Engine:
    # The timeout frees the rows of a process that froze inside a transaction.
    arguments = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=30s"}
    return sa.create_engine(url, pool_pre_ping=True, connect_args=arguments)


def through_outages(action: Callable[[], T]) -> T:
    """Repeat an action that is safe to repeat, until the database answers."""
    while True:
        try:
            return action()
        except OUTAGE as error:
            log.warning("Waiting for the database: %s", outage_cause(error))
            time.sleep(1)


def outage_cause(error: Exception) -> str:
    """The driver's first line, without the statement and its values."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
