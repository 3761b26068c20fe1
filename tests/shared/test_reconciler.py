import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from stepsmith_shared import reconciler
from stepsmith_shared.reconciler import Reconciler
from tests.support.store import announce, begin_attempt, current, submit


@pytest.fixture
def pass_at(backend, monkeypatch):
    """Run passes of one reconciler, as if its clock showed these seconds."""
    one = Reconciler(backend)

    def run(*seconds):
        for second in seconds:
            monkeypatch.setattr(reconciler, "now", lambda second=second: sa.literal(second))
            one.reconcile()

    return run


def messages(tmp_path, statement="SELECT count(*) FROM kombu_message"):
    with closing(sqlite3.connect(tmp_path / "broker.db")) as connection, connection:
        return connection.execute(statement).fetchone()


def test_an_expired_lease_is_requeued_but_not_just_after_a_gap(backend, pass_at):
    submit(backend)
    pass_at(0, 10, 20, 30, 40)
    job = begin_attempt(backend, lease_seconds=-1).job
    pass_at(1000, 1010, 1020)  # the machine slept, and the worker with it
    assert current(backend, job).status == "running"
    pass_at(1031)
    assert (current(backend, job).status, current(backend, job).crashes) == ("queued", 1)


def test_a_waiting_job_is_rung_for_ever_less_often_once_a_worker_is_idle(
    backend, pass_at, tmp_path
):
    submit(backend)
    pass_at(0)
    assert messages(tmp_path) == (0,)
    announce(backend)
    pass_at(*range(1, 37))
    assert messages(tmp_path) == (7,)  # at 1, 2, 4, 8, 16, 26 and 36 seconds


def test_delivered_messages_are_deleted(backend, tmp_path):
    backend.doorbell.ring(["auto", "auto"])
    messages(tmp_path, "UPDATE kombu_message SET visible = 0 WHERE id = 1")
    reconciler.tidy(backend)
    assert messages(tmp_path, "SELECT count(*), min(visible) FROM kombu_message") == (1, 1)
