"""Jobs' progress, priority and helpers, search, deleted jobs, sessions, models, specs' version."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import sqlalchemy as sa
from alembic import op

from stepsmith_shared.search import search_text_of

revision = "0004"
down_revision = "0003"

_JOBS_AT_ONCE = 500


def upgrade() -> None:
    op.add_column("jobs", sa.Column("phase", sa.Text))
    op.add_column("jobs", sa.Column("features_progress", sa.Double))
    op.add_column("jobs", sa.Column("evaluation_progress", sa.Double))
    op.add_column("jobs", sa.Column("phase_seconds_left", sa.Double))
    op.add_column("jobs", sa.Column("run_seconds", sa.Double))
    op.add_column("jobs", sa.Column("renewed_at", sa.Double))
    op.add_column("jobs", sa.Column("weights_step", sa.Integer))
    op.add_column("jobs", sa.Column("search_text", sa.Text, nullable=False, server_default=""))
    flag = sa.Column("predates_screening", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("jobs", flag)
    op.drop_index("jobs_by_status", "jobs")
    op.create_index("jobs_by_status", "jobs", ["status", "number", "route"])
    op.add_column("workers", sa.Column("memory_bytes", sa.BigInteger))
    _add_priorities_and_helpers()
    op.create_table(
        "deleted_jobs",
        sa.Column(
            "sweep_id", sa.Text, sa.ForeignKey("sweeps.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("number", sa.Integer),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("sweep_values", sa.JSON, nullable=False),
        sa.Column("merit", sa.Double),
        sa.Column("spec", sa.JSON(none_as_null=True)),
        sa.Index("deleted_jobs_by_sweep", "sweep_id"),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("facts", sa.JSON, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("idempotency_key", sa.Text),
        sa.UniqueConstraint("id", name="models_id_key"),
        sa.Index("models_by_key", "idempotency_key", unique=True),
        sqlite_autoincrement=True,
    )
    versions = op.create_table("spec_version", sa.Column("version", sa.Integer, nullable=False))
    op.bulk_insert(versions, [{"version": 1}])
    connection, schema = op.get_bind(), sa.MetaData()
    schema.reflect(connection)
    _fill_in_jobs(connection, schema.tables["jobs"], schema.tables["log_lines"])
    _record_deleted_jobs(connection, schema)


def _add_priorities_and_helpers() -> None:
    for name, kind, default in (
        ("priority", sa.Integer(), "0"),
        ("must_give_way", sa.Boolean(), sa.false()),
        ("helpers_wanted", sa.Integer(), "0"),
        ("helper_ids", sa.JSON(), "[]"),
    ):
        op.add_column("jobs", sa.Column(name, kind, nullable=False, server_default=default))
    op.create_index("jobs_by_priority", "jobs", ["status", "priority", "number", "route"])
    op.add_column("workers", sa.Column("version", sa.Text))
    op.add_column("workers", sa.Column("helps_job_id", sa.Text))
    op.add_column("workers", sa.Column("helps_attempt", sa.Integer))


def _fill_in_jobs(connection: sa.Connection, jobs: sa.Table, log: sa.Table) -> None:
    batch, last = jobs.select().order_by(jobs.c.number).limit(_JOBS_AT_ONCE), 0
    is_event = log.c.line.startswith("Attempt ") | log.c.line.startswith("Status is ")
    while rows := connection.execute(batch.where(jobs.c.number > last)).all():
        last, events = rows[-1].number, defaultdict(list)
        lines = log.select().where(log.c.job_id.in_([job.id for job in rows]), is_event)
        for entry in connection.execute(lines.order_by(log.c.position)):
            events[entry.job_id].append(entry)
        filled = [
            {
                "job": job.number,
                "phase": _phase(job),
                "evaluation_progress": 1.0 if job.status == "succeeded" else None,
                "run_seconds": _run_seconds(job, events[job.id]),
                "weights_step": _weights_step(job),
                "search_text": search_text_of(job.spec),
                "predates_screening": True,
            }
            for job in rows
        ]
        connection.execute(jobs.update().where(jobs.c.number == sa.bindparam("job")), filled)


def _phase(job: sa.Row[Any]) -> str | None:
    if job.status != "running":
        return None
    if job.step == job.spec["outer"]["steps"]:
        return "evaluating"
    return "training" if job.step else "starting"


def _run_seconds(job: sa.Row[Any], events: Sequence[sa.Row[Any]]) -> float | None:
    """The log has each attempt's start and end, unless it was cut short or a worker vanished."""
    if job.status == "succeeded" and job.attempt == 1:
        return float(job.finished_at - job.started_at)
    spans, began = list[float](), None
    for event in events:
        if re.fullmatch(r"Attempt \d+ started", event.line):
            began = event.logged_at
        elif event.line.endswith("its worker stopped answering"):
            return None
        elif event.line.startswith("Status is ") and began is not None:
            spans.append(event.logged_at - began)
            began = None
    return sum(spans) if len(spans) == job.attempt else None


def _weights_step(job: sa.Row[Any]) -> int | None:
    """A stopped job's is only in its file, and is filled in at its next checkpoint."""
    if job.result:
        return int(json.loads(job.result)["protocol"]["weights_step"])
    kept = job.error and re.search(r"the weights of step (\d+) are kept", job.error["message"])
    return int(kept[1]) if kept else None


def _record_deleted_jobs(connection: sa.Connection, schema: sa.MetaData) -> None:
    """Nothing says how these jobs ended. They have no score, so they count as cancelled."""
    jobs, sweeps, deleted = (schema.tables[name] for name in ("jobs", "sweeps", "deleted_jobs"))
    for sweep in connection.execute(sweeps.select()).all():
        left = sa.select(jobs.c.sweep_values).where(jobs.c.sweep_id == sweep.id)
        present, lists = connection.scalars(left).all(), sweep.request["values"]
        for combination in product(*lists.values()):
            if (values := dict(zip(lists, combination, strict=True))) not in present:
                lost = {"sweep_id": sweep.id, "status": "cancelled", "sweep_values": values}
                connection.execute(deleted.insert().values(lost))
