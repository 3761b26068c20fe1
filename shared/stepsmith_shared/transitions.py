"""Every change of a job's status. Each runs inside the caller's write transaction.

queued → running → succeeded | failed | cancelled
running → queued                 a hand-back, giving way, a crash, or an expired lease
queued → cancelled
failed | cancelled → queued      resume
"""

from typing import Any

import sqlalchemy as sa

from stepsmith.formats.status import ENDED, Status
from stepsmith_shared.database import now
from stepsmith_shared.errors import BusyError, ConflictError, KeyReusedError, LeaseLostError
from stepsmith_shared.idempotency import insert_once
from stepsmith_shared.ids import new_id
from stepsmith_shared.job_log import append_log
from stepsmith_shared.jobs import COLUMNS, IN_LINE, Job, get_job
from stepsmith_shared.leftovers import note_leftovers
from stepsmith_shared.routing import route_of
from stepsmith_shared.search import search_text_of
from stepsmith_shared.storage.layout import job_folder
from stepsmith_shared.tables import deleted_jobs, jobs
from stepsmith_shared.uploads import hold_uploads

HAS_EXPIRED = (jobs.c.status == "running") & (jobs.c.lease_expires_at < now())

# Time counts only under an unbroken lease: a dead worker or a sleeping laptop runs nothing.
_RUN_SECONDS_BY_NOW = jobs.c.run_seconds + sa.case(
    (jobs.c.lease_expires_at >= now(), now() - jobs.c.renewed_at), else_=0.0
)


def submit(
    connection: sa.Connection,
    spec: dict[str, Any],
    idempotency_key: str | None = None,
    job_id: str | None = None,
    **sweep: Any,
) -> Job:
    """A key that was used before gives the job that it made then."""
    hold_uploads(connection, spec)
    values = {"id": job_id or new_id(), "spec": spec, "route": route_of(spec), **sweep}
    start = {"status": "queued", "step": 0, "attempt": 0, "crashes": 0, "cancel_requested": False}
    start |= {"run_seconds": 0.0, "search_text": search_text_of(spec), "priority": spec["priority"]}
    job = Job(*insert_once(connection, jobs, COLUMNS, idempotency_key, values | start))
    if job.spec != spec:
        raise KeyReusedError(f"this Idempotency-Key made job {job.id}, from a different spec")
    return job


def refuse_a_longer_queue(connection: sa.Connection, limit: int) -> None:
    """After queueing, in the same transaction, which the error rolls back."""
    queued = sa.select(sa.func.count()).where(jobs.c.status == "queued")
    if connection.execute(queued).scalar_one() > limit:
        raise BusyError(f"at most {limit} jobs may be queued; try again later")


def cancel(connection: sa.Connection, job_id: str) -> Job:
    """A running job is only flagged: its worker checkpoints it, and then ends it."""
    job = get_job(connection, job_id, lock=True)
    if job.status == "queued":
        return _move(connection, job, "cancelled")
    if job.status == "running":
        return _update(connection, jobs.c.id == job.id, cancel_requested=True)[0]
    if job.status == "cancelled":
        return job
    raise ConflictError(f"job {job.id} has already {job.status}")


def ask_to_give_way(connection: sa.Connection, job: Job) -> None:
    """Its worker checkpoints it, and queues it again."""
    attempt = (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.status == "running")
    if _update(connection, attempt & ~jobs.c.must_give_way, must_give_way=True):
        append_log(connection, job.id, ["Giving way to a job of higher priority"])


def resume(connection: sa.Connection, job_id: str) -> Job:
    job = get_job(connection, job_id, lock=True)
    if job.status not in ("failed", "cancelled"):
        state = "still stopping" if job.cancel_requested else job.status
        raise ConflictError(
            f"only a failed or cancelled job can be resumed; job {job.id} is {state}"
        )
    hold_uploads(connection, job.spec)
    return _move(connection, job, "queued", crashes=0)


def delete(connection: sa.Connection, job_id: str) -> None:
    job = get_job(connection, job_id, lock=True)
    if job.status not in ENDED:
        raise ConflictError(f"job {job.id} is {job.status}; cancel it first")
    if job.sweep_id:
        names = deleted_jobs.c.keys()
        kept = sa.select(*(jobs.c[name] for name in names)).where(jobs.c.id == job.id)
        connection.execute(deleted_jobs.insert().from_select(names, kept))
    connection.execute(jobs.delete().where(jobs.c.id == job.id))
    note_leftovers(connection, job_folder(job.id))


def claim(
    connection: sa.Connection, lease_seconds: float, worker_id: str, routes: set[str]
) -> Job | None:
    """Start a new attempt at the first queued job on these routes."""
    is_open = (jobs.c.status == "queued") & jobs.c.route.in_(routes)
    first = sa.select(jobs.c.number).where(is_open).order_by(*IN_LINE).limit(1)
    claimed = _update(
        connection,
        (jobs.c.number == first.with_for_update(skip_locked=True).scalar_subquery()) & is_open,
        status="running",
        phase="starting",
        attempt=jobs.c.attempt + 1,
        worker_id=worker_id,
        renewed_at=now(),
        lease_expires_at=now() + lease_seconds,
        started_at=sa.func.coalesce(jobs.c.started_at, now()),
    )
    return claimed[0] if claimed else None


def fence(connection: sa.Connection, mine: Job, **values: Any) -> Job:
    """The first statement of every transaction of an attempt; it returns the job as it now is.

    The UPDATE holds the row until the commit, so no other attempt can begin in between.
    """
    owned = (jobs.c.id == mine.id) & (jobs.c.attempt == mine.attempt) & (jobs.c.status == "running")
    if updated := _update(connection, owned, attempt=mine.attempt, **values):
        return updated[0]
    raise LeaseLostError(f"attempt {mine.attempt} no longer owns job {mine.id}")


def renew_lease(connection: sa.Connection, mine: Job, lease_seconds: float, **values: Any) -> Job:
    lease = {"renewed_at": now(), "lease_expires_at": now() + lease_seconds}
    return fence(connection, mine, run_seconds=_RUN_SECONDS_BY_NOW, **lease, **values)


def succeed(connection: sa.Connection, mine: Job, result: str) -> Job:
    spent = {"checkpoint_path": None, "previous_checkpoint_path": None}
    job = fence(connection, mine, evaluation_progress=1.0)
    return _move(connection, job, "succeeded", result=result, **spent)


def fail(connection: sa.Connection, mine: Job, code: str, message: str) -> Job:
    return _move(
        connection, fence(connection, mine), "failed", error={"code": code, "message": message}
    )


def hand_back(connection: sa.Connection, mine: Job) -> Job:
    """The attempt was asked to stop. That counts as no crash."""
    job = fence(connection, mine)
    return _move(connection, job, "cancelled" if job.cancel_requested else "queued")


def crash(connection: sa.Connection, mine: Job, code: str, reason: str, max_crashes: int) -> Job:
    job = fence(connection, mine, crashes=jobs.c.crashes + 1)
    append_log(connection, job.id, [f"Attempt {job.attempt} ended: {reason}"])
    if job.cancel_requested or job.crashes < max_crashes:
        return hand_back(connection, job)
    return fail(connection, job, code, f"gave up after {job.crashes} tries; in the last, {reason}")


def expire_leases(connection: sa.Connection, max_crashes: int) -> list[Job]:
    query = sa.select(*COLUMNS).where(HAS_EXPIRED)
    expired = [Job(*row) for row in connection.execute(query.with_for_update(skip_locked=True))]
    return [
        crash(connection, job, "crashed", "its worker stopped answering", max_crashes)
        for job in expired
    ]


def _move(connection: sa.Connection, job: Job, status: Status, **values: Any) -> Job:
    """Into any status but `running`. The caller holds the row."""
    if job.status == "running":
        note_leftovers(connection, job_folder(job.id))
    of_the_attempt = ["phase", "features_progress", "steps_per_second", "phase_seconds_left"]
    cleared = dict.fromkeys([*of_the_attempt, "lease_expires_at", "error"])
    cleared |= {"cancel_requested": False, "run_seconds": _RUN_SECONDS_BY_NOW}
    cleared |= {"must_give_way": False, "helpers_wanted": 0, "helper_ids": []}
    finished_at = now() if status in ENDED else None
    moved = _update(
        connection, jobs.c.id == job.id, status=status, finished_at=finished_at, **cleared | values
    )[0]
    cause = f": {moved.error['message']}" if moved.error else ""
    append_log(connection, job.id, [f"Status is {status}{cause}"])
    return moved


def _update(connection: sa.Connection, where: sa.ColumnElement[bool], **values: Any) -> list[Job]:
    rows = connection.execute(jobs.update().where(where).values(**values).returning(*COLUMNS))
    return [Job(*row) for row in rows]
