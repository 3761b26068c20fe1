"""Reading jobs. Changing them is `transitions`."""

import math
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from stepsmith.formats.status import Phase, Status
from stepsmith_shared.rows import newest_first, row_by_id
from stepsmith_shared.search import folded
from stepsmith_shared.tables import jobs


@dataclass(frozen=True)
class Job:
    number: int
    id: str
    spec: dict[str, Any]
    status: Status
    step: int
    attempt: int
    crashes: int
    cancel_requested: bool
    created_at: float
    started_at: float | None
    finished_at: float | None
    error: dict[str, str] | None
    checkpoint_path: str | None
    previous_checkpoint_path: str | None
    weights_path: str | None
    route: str
    worker_id: str | None
    steps_per_second: float | None
    sweep_id: str | None
    sweep_values: dict[str, Any] | None
    phase: Phase | None
    features_progress: float | None
    evaluation_progress: float | None
    phase_seconds_left: float | None
    run_seconds: float | None
    weights_step: int | None
    predates_screening: bool
    """Whether 0.1.0 accepted it, which did not look for images that φ had seen."""
    priority: int
    must_give_way: bool
    helpers_wanted: int
    helper_ids: list[str]

    @property
    def checkpoint_paths(self) -> list[str]:
        """The newest first."""
        return [path for path in (self.checkpoint_path, self.previous_checkpoint_path) if path]


COLUMNS = [jobs.c[field.name] for field in fields(Job)]

IN_LINE = (jobs.c.priority.desc(), jobs.c.number)
"""The order in which queued jobs start."""


def get_job(connection: sa.Connection, job_id: str, *, lock: bool = False) -> Job:
    return Job(*row_by_id(connection, COLUMNS, "job", job_id, lock))


def list_jobs(
    connection: sa.Connection,
    limit: int,
    *,
    before: int | None = None,
    status: Status | None = None,
    sweep_id: str | None = None,
    search: str | None = None,
) -> list[Job]:
    """The newest first. `search` is in the name, kind, target or group, or starts the id."""
    query = newest_first(COLUMNS, limit, before)
    if status is not None:
        query = query.where(jobs.c.status == status)
    if sweep_id is not None:
        query = query.where(jobs.c.sweep_id == sweep_id)
    if text := folded(search or "").strip():
        in_text = jobs.c.search_text.contains(text, autoescape=True)
        query = query.where(in_text | jobs.c.id.startswith(text, autoescape=True))
    return [Job(*row) for row in connection.execute(query)]


def oldest_queued_by_route(connection: sa.Connection) -> dict[str, int]:
    query = sa.select(jobs.c.route, sa.func.min(jobs.c.number)).where(jobs.c.status == "queued")
    return dict(connection.execute(query.group_by(jobs.c.route)).all())


def highest_priority(connection: sa.Connection, routes: set[str]) -> float:
    """Of the queued jobs on these routes."""
    in_line = (jobs.c.status == "queued") & jobs.c.route.in_(routes)
    highest = connection.scalar(sa.select(sa.func.max(jobs.c.priority)).where(in_line))
    return -math.inf if highest is None else highest


def get_result(connection: sa.Connection, job_id: str) -> str | None:
    """The result document, as JSON."""
    result: str | None = connection.scalar(sa.select(jobs.c.result).where(jobs.c.id == job_id))
    return result
