"""Sweeps. Each is a request and the jobs that it made; its state is theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import sqlalchemy as sa

from stepsmith.status import ENDED, Status
from stepsmith_shared import transitions
from stepsmith_shared.errors import KeyReusedError
from stepsmith_shared.idempotency import insert_once
from stepsmith_shared.rows import newest_first, row_by_id
from stepsmith_shared.tables import jobs, sweeps


@dataclass(frozen=True)
class Sweep:
    number: int
    id: str
    request: dict[str, Any]
    created_at: float


class Member(NamedTuple):
    id: str
    status: Status
    values: dict[str, Any]
    merit: float | None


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


def members_of(
    connection: sa.Connection, some: Sequence[Sweep], *, lock: bool = False
) -> dict[str, list[Member]]:
    members: dict[str, list[Member]] = {sweep.id: [] for sweep in some}
    query = sa.select(jobs.c.sweep_id, jobs.c.id, jobs.c.status, jobs.c.sweep_values, jobs.c.merit)
    query = query.where(jobs.c.sweep_id.in_(members)).order_by(jobs.c.number)
    for sweep_id, *member in connection.execute(query.with_for_update() if lock else query):
        members[sweep_id].append(Member(*member))
    return members


def cancel_sweep(connection: sa.Connection, sweep: Sweep) -> None:
    for member in members_of(connection, [sweep], lock=True)[sweep.id]:
        if member.status not in ENDED:
            transitions.cancel(connection, member.id)


def delete_sweep(connection: sa.Connection, sweep: Sweep) -> list[str]:
    """With its jobs, whose ids are returned."""
    job_ids = [member.id for member in members_of(connection, [sweep], lock=True)[sweep.id]]
    for job_id in job_ids:
        transitions.delete(connection, job_id)
    connection.execute(sweeps.delete().where(sweeps.c.id == sweep.id))
    return job_ids
