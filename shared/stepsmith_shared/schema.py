"""Bring a database to this release's schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from stepsmith_shared.database import Database
from stepsmith_shared.errors import SetupError

_PACKAGE = Path(__file__).parent
_MIGRATION_LOCK = 0x57E95  # any number, as long as every release uses the same


def migrate(database: Database) -> None:
    # A wheel carries the migrations inside this package; a checkout has them at its top.
    installed = _PACKAGE / "migrations"
    folder = installed if installed.exists() else _PACKAGE.parents[1] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.write() as connection:
        if not database.is_sqlite:  # there, the transaction is the lock
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        current = MigrationContext.configure(connection).get_current_revision()
        if current is not None and current not in known:
            raise SetupError(
                f"the database has schema {current}, from a newer release; upgrade stepsmith"
            )
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
