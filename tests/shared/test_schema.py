import stat
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext

from stepsmith_shared.database import Database
from stepsmith_shared.errors import SetupError
from stepsmith_shared.jobs import get_job
from stepsmith_shared.metrics import read_series
from stepsmith_shared.schema import migrate
from stepsmith_shared.tables import jobs, metadata, metric_chunks
from tests.support.service import STEPSMITH, environment


def test_the_migrated_schema_is_the_declared_one(backend):
    with backend.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        checks = {check["name"] for check in sa.inspect(connection).get_check_constraints("jobs")}
    assert checks == {
        each.name for each in jobs.constraints if isinstance(each, sa.CheckConstraint)
    }


def test_a_database_of_a_newer_release_is_refused(backend):
    with backend.database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer release"):
        migrate(backend.database)


def test_processes_that_start_together_all_migrate_into_a_private_home(database_url, tmp_path):
    # Servers share no home, so that only the database's own lock can order them.
    is_shared = database_url.startswith("sqlite")
    homes = [tmp_path / ("home" if is_shared else f"home{index}") for index in range(3)]
    processes = [
        subprocess.Popen([STEPSMITH, "migrate"], env=environment(home, database_url=database_url))
        for home in homes
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert stat.S_IMODE(homes[0].stat().st_mode) == 0o700


def test_an_upgrade_keeps_the_jobs_and_their_curves(database_url):
    database, config = Database(database_url), Config()
    config.set_main_option("script_location", str(Path(__file__).parents[2] / "migrations"))
    with database.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0002")
        start = {"step": 0, "attempt": 0, "crashes": 0, "cancel_requested": False, "created_at": 0}
        spec = {"name": "", "device": "gpu", "task": {"kind": "sinusoid"}}
        spec |= {"method": {"kind": "maml"}}
        connection.execute(jobs.insert().values(id="a", spec=spec, status="queued", **start))
        chunk = {"job_id": "a", "name": "loss", "first_step": 1, "last_step": 1000}
        connection.execute(metric_chunks.insert().values(**chunk, points=bytes(4000)))
    migrate(database)
    with database.read() as connection:
        assert get_job(connection, "a").route == "gpu"
        assert read_series(connection, "a", "loss", max_points=4).steps[-1] == 1000
    database.engine.dispose()
