"""The schema. Times are seconds since 1970, by the database's clock."""

import sqlalchemy as sa

metadata = sa.MetaData()

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),  # the order of submission
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("step", sa.Integer, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("crashes", sa.Integer, nullable=False),  # since the job last got further
    sa.Column("cancel_requested", sa.Boolean, nullable=False),
    sa.Column("lease_expires_at", sa.Double),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("error", sa.JSON(none_as_null=True)),
    sa.Column("checkpoint_path", sa.Text),
    sa.Column("previous_checkpoint_path", sa.Text),
    sa.Column("weights_path", sa.Text),
    sa.Column("result", sa.Text),
    sa.Column(
        "route", sa.Text, nullable=False, server_default="auto"
    ),  # what it needs of a worker; see `routing`
    sa.Column("worker_id", sa.Text),
    sa.Column("steps_per_second", sa.Double),
    sa.Column("merit", sa.Double),  # the best validation so far; greater is better
    sa.Column("sweep_id", sa.Text),
    sa.Column("sweep_values", sa.JSON(none_as_null=True)),
    sa.Column("phase", sa.Text),  # of a running job
    sa.Column("features_progress", sa.Double),
    sa.Column("evaluation_progress", sa.Double),
    sa.Column("phase_seconds_left", sa.Double),  # training's follows from its pace
    sa.Column("run_seconds", sa.Double),  # over all attempts, up to renewed_at
    sa.Column("renewed_at", sa.Double),  # when the lease was last taken or renewed
    sa.Column("weights_step", sa.Integer),
    sa.Column("search_text", sa.Text, nullable=False, server_default=""),
    sa.Column("predates_screening", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("priority", sa.Integer, nullable=False, server_default="0"),
    sa.Column("must_give_way", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("helpers_wanted", sa.Integer, nullable=False, server_default="0"),
    sa.Column("helper_ids", sa.JSON, nullable=False, server_default="[]"),  # at the last renewal
    sa.UniqueConstraint("id", name="jobs_id_key"),
    sa.UniqueConstraint("idempotency_key", name="jobs_idempotency_key_key"),
    sa.CheckConstraint(
        "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="known_status"
    ),
    sa.CheckConstraint(
        "(status = 'running') = (lease_expires_at IS NOT NULL)", name="running_has_lease"
    ),
    sa.CheckConstraint("(status = 'failed') = (error IS NOT NULL)", name="failed_has_error"),
    sa.CheckConstraint(
        "(status = 'succeeded') = (result IS NOT NULL)", name="succeeded_has_result"
    ),
    sa.Index("jobs_by_status", "status", "number", "route"),
    sa.Index("jobs_by_priority", "status", "priority", "number", "route"),
    sa.Index("jobs_by_sweep", "sweep_id", "number"),
    sqlite_autoincrement=True,  # a deleted job's number must not come back in a page cursor
)


def _job_id() -> sa.Column[str]:
    return sa.Column(
        "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
    )


# Evenly spaced points of one series, from first_step to last_step, as little-endian float32.
metric_chunks = sa.Table(
    "metric_chunks",
    metadata,
    _job_id(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("first_step", sa.Integer, primary_key=True),
    sa.Column("last_step", sa.Integer, nullable=False),
    sa.Column("points", sa.LargeBinary, nullable=False),
    sa.Column("outline", sa.LargeBinary),  # of a full chunk: its ends and extremes
)

# The step that each attempt went on from. Points after it were dropped, and streams must say so.
resumes = sa.Table(
    "resumes",
    metadata,
    _job_id(),
    sa.Column("attempt", sa.Integer, primary_key=True),
    sa.Column("step", sa.Integer, nullable=False),
)

log_lines = sa.Table(
    "log_lines",
    metadata,
    _job_id(),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("logged_at", sa.Double, nullable=False),
    sa.Column("line", sa.Text, nullable=False),
)


def _uploads(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("facts", sa.JSON, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),  # what is long, and a page omits
        sa.Column("idempotency_key", sa.Text),
        sa.UniqueConstraint("id", name=f"{name}_id_key"),
        sa.Index(f"{name}_by_key", "idempotency_key", unique=True),
        sqlite_autoincrement=True,
    )


datasets, models = _uploads("datasets"), _uploads("models")

sweeps = sa.Table(
    "sweeps",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.UniqueConstraint("id", name="sweeps_id_key"),
    sa.UniqueConstraint("idempotency_key", name="sweeps_idempotency_key_key"),
    sqlite_autoincrement=True,
)

# What a sweep keeps of its deleted jobs, so that its status and its ranks stay as they were.
# Jobs that were deleted before this table existed have no number and no spec.
deleted_jobs = sa.Table(
    "deleted_jobs",
    metadata,
    sa.Column("sweep_id", sa.Text, sa.ForeignKey("sweeps.id", ondelete="CASCADE"), nullable=False),
    sa.Column("number", sa.Integer),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("sweep_values", sa.JSON, nullable=False),
    sa.Column("merit", sa.Double),
    sa.Column("spec", sa.JSON(none_as_null=True)),
    sa.Index("deleted_jobs_by_sweep", "sweep_id"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("device", sa.Text, nullable=False),
    sa.Column("gpu", sa.Text),
    sa.Column("threads", sa.Integer, nullable=False),
    sa.Column("families", sa.JSON, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("memory_bytes", sa.BigInteger),
    sa.Column("version", sa.Text),  # of stepsmith
    sa.Column("helps_job_id", sa.Text),  # only for as long as that attempt runs
    sa.Column("helps_attempt", sa.Integer),
)

# Browsers that have signed in, by the digest of their cookie.
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
)

# Places in storage that may hold files which nothing points at.
leftovers = sa.Table(
    "leftovers",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
)

# One row: the version of every spec in this database.
spec_versions = sa.Table("spec_version", metadata, sa.Column("version", sa.Integer, nullable=False))
