"""Priorities and helpers, in the store."""

import sqlalchemy as sa

from stepsmith_shared import helping, transitions, workers
from stepsmith_shared.mail import LEADER, Mail, discard_old_mail
from stepsmith_shared.reconciler import Reconciler
from stepsmith_shared.tables import workers as worker_rows
from stepsmith_shared.waiting import reasons_to_wait
from stepsmith_worker.claiming import job_for_a_helper
from tests.support.specs import few_shot
from tests.support.store import announce, change, claim, current, read, submit


def queued(backend, priority=0, **spec):
    return submit(backend, spec=few_shot(priority=priority, **spec))


def running(backend, priority=0, helpers=0, device="cpu"):
    queued(backend, priority)
    job = claim(backend, worker=announce(backend, device))
    with backend.database.write() as connection:
        return transitions.renew_lease(connection, job, 300, helpers_wanted=helpers)


def giving_way(backend, jobs):
    for _ in range(2):
        Reconciler(backend).reconcile()
    return [current(backend, job).must_give_way for job in jobs]


def test_jobs_start_by_priority_and_then_by_age_and_are_told_their_place(backend):
    running(backend)
    jobs = [queued(backend, priority) for priority in (0, -1, 5, 0, 5)]
    reasons = read(backend, reasons_to_wait, jobs)
    assert [reasons[job.id].partition("; ")[2][:2] for job in jobs] == [
        "2 ",
        "4 ",
        "it",
        "3 ",
        "1 ",
    ]
    assert [claim(backend).id for _ in jobs] == [jobs[n].id for n in (2, 4, 0, 3, 1)]


def test_one_job_gives_way_for_each_that_waits_and_the_lowest_goes_first(backend):
    jobs = [running(backend, priority) for priority in (1, 0, 0, 5)]
    queued(backend, 0), queued(backend, 9, device="gpu")
    assert giving_way(backend, jobs) == [False, False, False, False]
    queued(backend, 5)
    assert giving_way(backend, jobs) == [False, False, True, False]
    for _ in range(3):
        queued(backend, 5)
    assert giving_way(backend, jobs) == [True, True, True, False]
    handed_back = change(backend, transitions.hand_back, jobs[0])
    assert (handed_back.status, handed_back.crashes, handed_back.must_give_way) == (
        "queued",
        0,
        False,
    )


def test_no_job_gives_way_while_a_worker_is_idle_or_only_helping(backend):
    job, other = running(backend, helpers=1), announce(backend)
    urgent = queued(backend, 1)
    assert giving_way(backend, [job]) == [False]
    assert change(backend, helping.join, other).id == job.id
    assert giving_way(backend, [job]) == [False]
    idle = announce(backend)
    assert job_for_a_helper(backend, other) is None
    change(backend, workers.withdraw, idle)
    assert job_for_a_helper(backend, other).id == urgent.id


def test_only_as_many_able_workers_help_as_are_wanted_and_only_that_attempt(backend):
    job = running(backend, helpers=2)
    older, gpu, *able = (
        announce(backend),
        announce(backend, "gpu"),
        *(announce(backend) for _ in "abc"),
    )
    older = workers.Worker(**vars(older) | {"version": "0.0.1"})
    with backend.database.write() as connection:
        connection.execute(
            sa.update(worker_rows).where(worker_rows.c.id == older.id).values(version="0.0.1")
        )
    assert helping.routes_to_ring(job, read(backend, workers.live_workers)) == ["cpu", "cpu"]
    assert change(backend, helping.join, able[0], [(job.id, job.attempt)]) is None
    joined = [bool(change(backend, helping.join, each)) for each in (older, gpu, *able)]
    assert joined == [False, False, True, True, False]
    with backend.database.write() as connection:
        transitions.renew_lease(connection, job, 300, helpers_wanted=1)
    assert sum(read(backend, helping.is_still_wanted, each, job) for each in able) == 1
    change(backend, transitions.hand_back, job)
    claim(backend)
    assert not any(each.helps_job_id for each in read(backend, workers.live_workers))


def test_the_mail_of_an_attempt_is_discarded_once_it_has_ended(backend):
    job = running(backend)
    for attempt in (job.attempt, job.attempt + 10):
        assert Mail(backend.doorbell, job.id, attempt).send(LEADER, "{}")
    discard_old_mail(backend)
    (inbox,) = backend.doorbell.queues_beginning("stepsmith-mail")
    assert f".{job.attempt}." in inbox
    change(backend, transitions.hand_back, job)
    discard_old_mail(backend)
    assert backend.doorbell.queues_beginning("stepsmith-mail") == []
