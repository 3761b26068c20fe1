"""What the rows of 0.1.0 say in the fields that came later."""

import sqlite3
import tarfile
from contextlib import ExitStack, closing
from datetime import datetime

import httpx
import pytest

from stepsmith_api.server import serving
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import Database
from stepsmith_shared.jobs import get_job
from stepsmith_shared.settings import Settings
from tests.released.recipes import RELEASE
from tests.released.test_home import ENDED, STOPPED, copy_into_postgres
from tests.support.specs import few_shot

SWEEP = "/sweeps/f3407f63dabe2b10"


@pytest.fixture
def upgraded(database_url, tmp_path):
    """Call it with SQL to run on the old database first. It gives a client of the new server."""
    with tarfile.open(RELEASE / "home.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")

    def upgrade(script=""):
        with closing(sqlite3.connect(tmp_path / "jobs.db")) as old:
            old.executescript(f"PRAGMA foreign_keys = ON; {script}")
        if database_url.startswith("postgres"):
            copy_into_postgres(tmp_path / "jobs.db", database_url)
        places = {
            "broker_url": f"sqla+sqlite:///{tmp_path}/broker.db",
            "storage_url": str(tmp_path / "files"),
        }
        backend = Backend(Settings(database_url=database_url, **places)).prepare()
        stack.callback(backend.database.engine.dispose)
        url = stack.enter_context(serving(backend, "127.0.0.1", 0))
        return stack.enter_context(httpx.Client(base_url=url, timeout=30))

    with ExitStack() as stack:
        yield upgrade


def test_old_jobs_gain_what_their_rows_and_logs_can_tell(upgraded):
    http = upgraded(f"DELETE FROM log_lines WHERE job_id = '{STOPPED[1]}' AND position = 1")
    jobs = {job["id"]: job for job in http.get("/jobs").json()["items"]}
    ended, stopped, log_cut_short = jobs[ENDED], jobs[STOPPED[0]], jobs[STOPPED[1]]
    result = http.get(f"/jobs/{ENDED}/result").json()
    assert (ended["phase"], ended["evaluation_progress"]) == (None, 1)
    assert result["learned"]["low"] < result["learned"]["mean"] < result["learned"]["high"]
    assert ended["weights_step"] == result["protocol"]["weights_step"]
    assert ended["run_seconds"] == pytest.approx(seconds_from_start_to_finish(ended), abs=1e-3)
    assert stopped["run_seconds"] == pytest.approx(seconds_from_start_to_finish(stopped), abs=1)
    assert (stopped["evaluation_progress"], log_cut_short["run_seconds"]) == (None, None)
    found = http.get("/jobs", params={"search": "Optimizer"}).json()["items"]
    assert [job["spec"]["task"]["kind"] for job in found] == ["optimizer"]
    assert found[0]["spec"]["method"]["kind"] == "tensor_lstm_v1"
    assert http.get(SWEEP).json()["deleted"] == 0


def test_an_old_sweep_does_not_rank_a_setting_that_has_lost_a_seed(upgraded):
    http = upgraded("DELETE FROM jobs WHERE json_extract(sweep_values, '$.seed') = 1")
    sweep = http.get(SWEEP).json()
    (setting,) = sweep["ranking"]
    assert (setting["rank"], setting["succeeded"], setting["deleted"]) == (None, 1, 1)
    assert (sweep["status"], sweep["counts"]) == ("cancelled", {"succeeded": 1, "cancelled": 1})


def test_only_old_jobs_may_finish_on_images_that_they_have_seen(upgraded, database_url):
    new = upgraded().post("/jobs", json=few_shot()).raise_for_status().json()["id"]
    database = Database(database_url)
    with database.read() as connection:
        flags = [get_job(connection, each).predates_screening for each in (STOPPED[0], new)]
    database.engine.dispose()
    assert flags == [True, False]


def seconds_from_start_to_finish(job):
    start, finish = (datetime.fromisoformat(job[name]) for name in ("started_at", "finished_at"))
    return (finish - start).total_seconds()
