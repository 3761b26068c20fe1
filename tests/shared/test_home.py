"""The embedded database and broker lie in the home, whatever it is called."""

import pytest

from stepsmith_shared.backend import Backend
from stepsmith_shared.jobs import list_jobs
from stepsmith_shared.settings import Settings
from tests.support.store import read, submit


@pytest.fixture
def start_in(tmp_path, monkeypatch):
    def start(name, **settings):
        monkeypatch.setenv("STEPSMITH_HOME", str(tmp_path / name))
        return Backend(Settings(**settings)).prepare()

    return start


def job_ids(backend):
    return [job.id for job in read(backend, list_jobs, 10)]


@pytest.mark.parametrize("name", ["exp?1", "my%20home", "a;b#c@d+é"])
def test_the_database_and_the_broker_are_inside_the_home(start_in, tmp_path, name):
    backend = start_in(name)
    backend.doorbell.ring(["auto"])
    backend.doorbell.forget_delivered()
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert {"jobs.db", "broker.db"} <= {path.name for path in (tmp_path / name).iterdir()}


@pytest.mark.parametrize(("name", "place"), [("exp?1", "exp"), ("my%20home", "my home/jobs.db")])
def test_a_misplaced_database_is_copied_home_once(start_in, tmp_path, caplog, name, place):
    (tmp_path / "my home").mkdir()
    misplaced = start_in(name, database_url=f"sqlite:///{tmp_path / name}/jobs.db")  # as 0.1.0 did
    old = submit(misplaced)
    new = submit(start_in(name))
    assert f"outside it, in {tmp_path / place}." in caplog.text
    assert job_ids(start_in(name)) == [new.id, old.id]
    assert job_ids(misplaced) == [old.id]  # for another home that shared it
    assert job_ids(start_in("exp?new")) == []


def test_a_file_that_only_has_that_name_is_left_alone(start_in, tmp_path):
    (tmp_path / "exp").write_text("notes on the experiments")
    (tmp_path / "exp?1" / "files").mkdir(parents=True)
    assert job_ids(start_in("exp?1")) == []
