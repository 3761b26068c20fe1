"""Sweeps. Each is a request and the jobs that it made; its state is theirs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import sqlalchemy as sa

from stepsmith.errors import DivergedError
from stepsmith.formats.status import ENDED, Status
from stepsmith_shared import transitions
from stepsmith_shared.errors import ConflictError, KeyReusedError
from stepsmith_shared.idempotency import insert_once
from stepsmith_shared.jobs import COLUMNS, Job
from stepsmith_shared.rows import newest_first, row_by_id
from stepsmith_shared.tables import deleted_jobs, jobs, sweeps
from stepsmith_shared.uploads import hold_uploads


@dataclass(frozen=True)
class Sweep:
    number: int
    id: str
    request: dict[str, Any]
    created_at: float


class Member(NamedTuple):
    id: str | None
    """None once the job is deleted."""
    status: Status
    values: dict[str, Any]
    merit: float | None
    spec: dict[str, Any] | None


class Tally(NamedTuple):
    counts: Counter[Status]
    """Deleted jobs count too, with the status that they had."""
    deleted: int


_COLUMNS = [sweeps.c[field.name] for field in fields(Sweep)]


def add_sweep(
    connection: sa.Connection, sweep_id: str, request: dict[str, Any], idempotency_key: str | None
) -> Sweep:
    """A key that was used before gives the sweep that it made then."""
    values = {"id": sweep_id, "request": request}
    sweep = Sweep(*insert_once(connection, sweeps, _COLUMNS, idempotency_key, values))
    if sweep.request != request:
        raise KeyReusedError(f"this Idempotency-Key made sweep {sweep.id}, from another request")
    return sweep


def get_sweep(connection: sa.Connection, sweep_id: str) -> Sweep:
    return Sweep(*row_by_id(connection, _COLUMNS, "sweep", sweep_id))


def list_sweeps(connection: sa.Connection, limit: int, before: int | None) -> list[Sweep]:
    return [Sweep(*row) for row in connection.execute(newest_first(_COLUMNS, limit, before))]


def members_of(connection: sa.Connection, sweep: Sweep) -> list[Member]:
    """In the order of submission, with the deleted jobs."""
    every = _members([sweep])
    query = sa.select(*every.c["id", "status", "sweep_values", "merit", "spec"])
    return [Member(*row) for row in connection.execute(query.order_by(every.c.number.nulls_last()))]


def tallies_of(connection: sa.Connection, some: Sequence[Sweep]) -> dict[str, Tally]:
    every = _members(some)
    group = every.c.sweep_id, every.c.status
    query = sa.select(*group, sa.func.count(), sa.func.count(every.c.id)).group_by(*group)
    counts, deleted = {sweep.id: Counter[Status]() for sweep in some}, Counter[str]()
    for sweep_id, status, total, present in connection.execute(query):
        counts[sweep_id][status] = total
        deleted[sweep_id] += total - present
    return {sweep.id: Tally(counts[sweep.id], deleted[sweep.id]) for sweep in some}


def cancel_sweep(connection: sa.Connection, sweep: Sweep) -> None:
    for job in _held_jobs(connection, sweep):
        if job.status not in ENDED:
            transitions.cancel(connection, job.id)


def resume_sweep(connection: sa.Connection, sweep: Sweep) -> list[Job]:
    """Queue all of its cancelled and failed jobs again, or none. Those jobs are returned.

    A job that diverged is left as it is, since it would only do so again.
    """
    stopped = [
        job
        for job in _held_jobs(connection, sweep)
        # A job that is still stopping is refused by name, rather than left behind.
        if job.status in ("failed", "cancelled") or job.cancel_requested
        if not (job.error and job.error["code"] == DivergedError.code)
    ]
    if not stopped:
        raise ConflictError(f"sweep {sweep.id} has no failed or cancelled job left to resume")
    hold_uploads(connection, *(job.spec for job in stopped))
    return [transitions.resume(connection, job.id) for job in stopped]


def delete_sweep(connection: sa.Connection, sweep: Sweep) -> list[str]:
    """With its jobs, whose ids are returned."""
    job_ids = [job.id for job in _held_jobs(connection, sweep)]
    for job_id in job_ids:
        transitions.delete(connection, job_id)
    connection.execute(sweeps.delete().where(sweeps.c.id == sweep.id))
    return job_ids


def _held_jobs(connection: sa.Connection, sweep: Sweep) -> list[Job]:
    query = sa.select(*COLUMNS).where(jobs.c.sweep_id == sweep.id).order_by(jobs.c.number)
    return [Job(*row) for row in connection.execute(query.with_for_update())]


def _members(some: Sequence[Sweep]) -> sa.Subquery:
    """One statement reads both tables, so a job that is being deleted is seen exactly once."""
    ids, names = [sweep.id for sweep in some], deleted_jobs.c.keys()
    present = sa.select(jobs.c.id, *(jobs.c[name] for name in names))
    deleted = sa.select(sa.null(), *deleted_jobs.c)
    return sa.union_all(
        present.where(jobs.c.sweep_id.in_(ids)), deleted.where(deleted_jobs.c.sweep_id.in_(ids))
    ).subquery()
