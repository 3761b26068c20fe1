"""Real servers and processes, as the tests start them, with the service's default settings."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepsmith_shared.backend import Backend
from stepsmith_shared.settings import Settings
from tests.support import servers


@contextmanager
def environment(on_servers: bool) -> Iterator[dict[str, str]]:
    """A home of its own; embedded, or on Postgres and Redis."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("STEPSMITH_", "AWS_")) or name == "STEPSMITH_DATA_DIR"
    }
    with tempfile.TemporaryDirectory() as home:
        env |= {"STEPSMITH_HOME": home, "STEPSMITH_STORAGE_URL": f"{home}/files"}
        if not on_servers:
            yield env | urls(f"sqlite:///{home}/jobs.db", f"sqla+sqlite:///{home}/broker.db")
            return
        with servers.Postgres() as postgres, servers.Redis() as redis:
            yield env | urls(postgres.new_database(), redis.url)


def urls(database: str, broker: str) -> dict[str, str]:
    return {"STEPSMITH_DATABASE_URL": database, "STEPSMITH_BROKER_URL": broker}


def backend_of(env: dict[str, str]) -> Backend:
    names = ("database_url", "broker_url", "storage_url")
    return Backend(Settings(**{name: env[f"STEPSMITH_{name.upper()}"] for name in names}))


def quiet(env: dict[str, str]) -> dict:
    """Options that send a process's log to a file in its home."""
    return {"stderr": Path(env["STEPSMITH_HOME"], "log").open("a")}
