"""Bring a database to this release's schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from stepsmith.formats.upgrades import spec_version, upgraded_spec
from stepsmith_shared.database import Database
from stepsmith_shared.errors import SetupError
from stepsmith_shared.tables import deleted_jobs, jobs, spec_versions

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
        _upgrade_specs(connection)


def _upgrade_specs(connection: sa.Connection) -> None:
    """So that every reader of a row, and every worker, meets only today's spec."""
    (stored,) = connection.execute(sa.select(spec_versions.c.version)).one()
    if stored > spec_version():
        raise SetupError("the database has specs from a newer release; upgrade stepsmith")
    if stored == spec_version():
        return
    for table in (jobs, deleted_jobs):
        rows = sa.select(table.c.number, table.c.spec).where(table.c.spec.is_not(None))
        for number, spec in connection.execute(rows).all():
            row = table.update().where(table.c.number == number)
            connection.execute(row.values(spec=upgraded_spec(spec, stored)))
    connection.execute(spec_versions.update().values(version=spec_version()))
