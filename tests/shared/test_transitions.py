from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from stepsmith_shared import job_log, transitions
from stepsmith_shared.errors import ConflictError, LeaseLostError, NotFoundError
from stepsmith_shared.job_log import append_log, read_log
from stepsmith_shared.metrics import read_series
from stepsmith_shared.tables import jobs, leftovers, metadata, spec_versions
from tests.support.store import begin_attempt, change, claim, current, losses, read, submit


def stored_files(tmp_path):
    return {path.read_bytes() for path in (tmp_path / "files").rglob("*") if path.is_file()}


def test_jobs_are_claimed_oldest_first(backend):
    submitted = [submit(backend).id for _ in range(3)]
    claimed = [claim(backend, 30) for _ in range(4)]
    assert [job and job.id for job in claimed] == [*submitted, None]
    assert (claimed[0].status, claimed[0].attempt) == ("running", 1)


def test_racing_workers_claim_each_job_once(backend):
    submitted = [submit(backend).id for _ in range(40)]

    def drain(_):
        return [job.id for job in iter(lambda: claim(backend, 30), None)]

    with ThreadPoolExecutor(6) as pool:
        claimed = [job_id for ids in pool.map(drain, range(6)) for job_id in ids]
    assert sorted(claimed) == sorted(submitted)


def test_racing_submissions_with_one_key_make_one_job(backend):
    with ThreadPoolExecutor(6) as pool:
        made = pool.map(lambda _: submit(backend, "key").id, range(12))
        assert len(set(made)) == 1


@pytest.mark.parametrize("taken_over", [False, True])
def test_an_attempt_whose_lease_expired_writes_nothing(backend, taken_over, tmp_path):
    submit(backend)
    stale = begin_attempt(backend, lease_seconds=-1)
    change(backend, transitions.expire_leases, 3)
    if taken_over:
        begin_attempt(backend)
    before = current(backend, stale.job)
    writes = [
        lambda: stale.append_points(losses([1])),
        lambda: stale.save(1, b"checkpoint", b"weights"),
        lambda: stale.report_features(0.5, 10),
        lambda: stale.report_evaluation(0.5, 10),
        lambda: stale.start_from(0, None),
        lambda: change(backend, transitions.renew_lease, stale.job, 30),
        lambda: change(backend, transitions.succeed, stale.job, "{}"),
        lambda: change(backend, transitions.fail, stale.job, "code", "message"),
        lambda: change(backend, transitions.hand_back, stale.job),
    ]
    for write in writes:
        with pytest.raises(LeaseLostError):
            write()
    assert current(backend, stale.job) == before
    assert not len(read(backend, read_series, before.id, "loss").steps)
    assert not stored_files(tmp_path)


def test_a_renewed_lease_does_not_expire(backend):
    submit(backend)
    job = claim(backend, -1)
    change(backend, transitions.renew_lease, job, 30)
    assert change(backend, transitions.expire_leases, 3) == []


def crash(backend, attempt):
    return change(backend, transitions.crash, attempt.job, "crashed", "it fell over", 3)


def test_a_crash_loop_ends_but_a_hand_back_uses_no_try(backend):
    job = submit(backend)
    for _ in range(5):
        assert change(backend, transitions.hand_back, begin_attempt(backend).job).status == "queued"
    assert [crash(backend, begin_attempt(backend)).status for _ in range(3)] == [
        "queued",
        "queued",
        "failed",
    ]
    assert (
        current(backend, job).error["message"] == "gave up after 3 tries; in the last, it fell over"
    )
    resumed = change(backend, transitions.resume, job.id)
    assert (resumed.status, resumed.error, resumed.finished_at) == ("queued", None, None)
    assert crash(backend, begin_attempt(backend)).status == "queued"


def test_crashes_between_which_a_job_got_further_do_not_add_up(backend):
    submit(backend)
    for step in range(5):
        attempt = begin_attempt(backend, from_step=step)
        attempt.save(step + 1, bytes([step]), b"weights")
        assert crash(backend, attempt).status == "queued"


def test_crashes_in_evaluation_add_up_only_while_it_gets_no_further(backend):
    submit(backend)

    def evaluate_and_crash(had, has):
        attempt = begin_attempt(backend, evaluated=had)
        attempt.save(0, bytes([has]), b"weights", evaluated=has)
        return crash(backend, attempt).status

    assert [evaluate_and_crash(items, items + 1) for items in range(4)] == ["queued"] * 4
    assert [evaluate_and_crash(4, 4) for _ in range(2)] == ["queued", "failed"]


def test_crashes_among_the_features_add_up_only_while_there_are_no_more_of_them(backend):
    submit(backend)

    def compute_and_crash(*shares):
        attempt = begin_attempt(backend)
        for done in shares:
            attempt.report_features(done, None)
        return crash(backend, attempt).status

    assert [compute_and_crash(n / 10, (n + 1) / 10) for n in range(4)] == ["queued"] * 4
    assert [compute_and_crash(0.4, 0.4) for _ in range(2)] == ["queued", "failed"]


def test_running_time_leaves_out_the_time_in_which_a_job_stood_still(backend):
    def hours_pass(hours):
        times = [jobs.c.started_at, jobs.c.finished_at, jobs.c.renewed_at, jobs.c.lease_expires_at]
        earlier = jobs.update().values({each: each - 3600 * hours for each in times})
        change(backend, lambda connection: connection.execute(earlier))

    job, lease = submit(backend), 3 * 3600
    first = claim(backend, lease)
    hours_pass(1)
    assert change(backend, transitions.renew_lease, first, lease).run_seconds >= 3600
    hours_pass(2)
    change(backend, transitions.hand_back, first)
    hours_pass(10)  # in the queue
    claim(backend, lease)
    hours_pass(20)  # with a dead worker
    change(backend, transitions.expire_leases, 3)
    last = claim(backend, lease)
    hours_pass(2)
    change(backend, transitions.succeed, last, "{}")
    hours_pass(40)
    assert round(current(backend, job).run_seconds / 3600) == 5


@pytest.mark.parametrize("worker_dies", [False, True])
def test_cancelling_a_running_job_flags_it_until_its_attempt_ends(backend, worker_dies):
    job = submit(backend)
    attempt = begin_attempt(backend, lease_seconds=-1)
    flagged = change(backend, transitions.cancel, job.id)
    assert (flagged.status, flagged.cancel_requested) == ("running", True)
    with pytest.raises(ConflictError, match="still stopping"):
        change(backend, transitions.resume, job.id)
    if worker_dies:
        change(backend, transitions.expire_leases, 1)
    else:
        change(backend, transitions.hand_back, attempt.job)
    assert current(backend, job).status == "cancelled"
    assert not change(backend, transitions.resume, job.id).cancel_requested


def test_only_the_last_two_checkpoints_and_the_current_weights_are_kept(backend, tmp_path):
    submit(backend)
    attempt = begin_attempt(backend)
    for step, weights in [(1, b"w1"), (2, b"w2"), (3, b"w2"), (3, b"w2")]:
        attempt.save(step, b"c%d" % step, weights)
    assert stored_files(tmp_path) == {b"c3", b"c2", b"w2"}
    job = current(backend, attempt.job)
    assert [backend.storage.read(path) for path in job.checkpoint_paths] == [b"c3", b"c2"]


def test_deleting_a_job_leaves_no_row(backend):
    job = submit(backend)
    attempt = begin_attempt(backend)
    attempt.append_points(losses([1, 2]))
    with pytest.raises(ConflictError, match="cancel it first"):
        change(backend, transitions.delete, job.id)
    change(backend, transitions.succeed, attempt.job, "{}")
    change(backend, transitions.delete, job.id)
    with pytest.raises(NotFoundError):
        current(backend, job)
    with backend.database.read() as connection:
        tables = set(metadata.tables.values()) - {leftovers, spec_versions}
        assert not any(connection.execute(table.select()).all() for table in tables)


@pytest.mark.parametrize("status", ["running", "failed", "succeeded", "paused"])
def test_the_database_refuses_a_status_without_what_belongs_to_it(backend, status):
    submit(backend)
    with pytest.raises(sa.exc.IntegrityError), backend.database.write() as connection:
        connection.execute(jobs.update().values(status=status))


def test_the_log_keeps_its_newest_lines(backend, monkeypatch):
    monkeypatch.setattr(job_log, "MAX_LINES", 3)
    job = submit(backend)
    change(backend, append_log, job.id, ["a", "b"])
    change(backend, append_log, job.id, ["c\0'; --", "φ"])
    assert [line.split(" ", 1)[1] for line in read(backend, read_log, job.id).splitlines()] == [
        "b",
        "c'; --",
        "φ",
    ]
