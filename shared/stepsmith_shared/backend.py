"""The three things that every process of the service talks to."""

from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from stepsmith.core import paths
from stepsmith_shared.database import OUTAGE, Database, outage_cause
from stepsmith_shared.disk import DatabaseDisk
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.errors import SetupError
from stepsmith_shared.misplaced import bring_home
from stepsmith_shared.schema import migrate
from stepsmith_shared.settings import Settings
from stepsmith_shared.storage import storage_at


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url)
        self.disk = DatabaseDisk(self.database)
        self.storage = storage_at(settings.storage_url)
        self.doorbell = Doorbell(settings.broker_url)

    def prepare(self) -> "Backend":
        """Migrate, and create what is embedded. Safe when several processes start at once."""
        try:
            if self.database.file:
                self._prepare_sqlite(self.database.file)
            else:
                migrate(self.database)
            self.declare_queues(["auto"])
        except OUTAGE as error:
            cause = self.disk.trouble() or outage_cause(error)
            raise SetupError(f"cannot reach the database: {cause}") from None
        self.storage.check()
        return self

    def _prepare_sqlite(self, file: Path) -> None:
        if not file.parent.is_dir():
            raise SetupError(f"cannot reach the database: there is no folder {file.parent}")
        # A server must start on a full disk, as users free room through it.
        with _alone(), self.disk.reserve_lent():
            # A home that has never had storage is new, and the database next to it is another's.
            if "database_url" not in self.settings.model_fields_set and self._had_storage():
                bring_home(file)
            self.database.shrink_when_rows_go()
            migrate(self.database)
        self.disk.keep_reserve()

    def _had_storage(self) -> bool:
        return self.storage.folder is None or self.storage.folder.exists()

    def declare_queues(self, routes: Iterable[str]) -> None:
        if self.doorbell.is_embedded:
            with _alone(), self.disk.reserve_lent():
                self.doorbell.declare(routes)


def _alone() -> FileLock:
    """SQLite files fail, rather than wait, when two processes create them together."""
    return FileLock(paths.home() / "prepare.lock")
