"""Workers, sweeps, routes, outlines of curves, and files to clean up."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("route", sa.Text, nullable=False, server_default="auto"))
    op.add_column("jobs", sa.Column("worker_id", sa.Text))
    op.add_column("jobs", sa.Column("steps_per_second", sa.Double))
    op.add_column("jobs", sa.Column("merit", sa.Double))
    op.add_column("jobs", sa.Column("sweep_id", sa.Text))
    op.add_column("jobs", sa.Column("sweep_values", sa.JSON(none_as_null=True)))
    jobs = sa.table("jobs", sa.column("route"), sa.column("spec", sa.JSON))
    op.execute(jobs.update().values(route=jobs.c.spec["device"].as_string()))
    op.create_index("jobs_by_sweep", "jobs", ["sweep_id", "number"])
    op.add_column("metric_chunks", sa.Column("outline", sa.LargeBinary))
    op.add_column("datasets", sa.Column("idempotency_key", sa.Text))
    op.create_index("datasets_by_key", "datasets", ["idempotency_key"], unique=True)
    op.create_table(
        "sweeps",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.UniqueConstraint("id", name="sweeps_id_key"),
        sa.UniqueConstraint("idempotency_key", name="sweeps_idempotency_key_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("gpu", sa.Text),
        sa.Column("threads", sa.Integer, nullable=False),
        sa.Column("families", sa.JSON, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "leftovers",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
    )
