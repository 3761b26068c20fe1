"""The three things that every process of the service talks to."""

from collections.abc import Iterable
from contextlib import nullcontext

from filelock import FileLock

from stepsmith import paths
from stepsmith_shared.database import OUTAGE, Database, outage_cause
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.errors import SetupError
from stepsmith_shared.schema import migrate
from stepsmith_shared.settings import Settings
from stepsmith_shared.storage import storage_at


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url)
        self.storage = storage_at(settings.storage_url)
        self.doorbell = Doorbell(settings.broker_url)

    def prepare(self) -> "Backend":
        """Migrate, and create what is embedded. Safe when several processes start at once."""
        try:
            with _alone() if self.database.is_sqlite else nullcontext():
                migrate(self.database)
        except OUTAGE as error:
            raise SetupError(f"cannot reach the database: {outage_cause(error)}") from None
        self.declare_queues(["auto"])
        self.storage.check()
        return self

    def declare_queues(self, routes: Iterable[str]) -> None:
        if self.doorbell.is_embedded:
            with _alone():
                self.doorbell.declare(routes)


def _alone() -> FileLock:
    """SQLite files fail, rather than wait, when two processes create them together."""
    return FileLock(paths.home() / "prepare.lock")
