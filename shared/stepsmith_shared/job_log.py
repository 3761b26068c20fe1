"""A job's log. It lives in the database, since workers need share no disk with the API."""

from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from stepsmith_shared.database import now
from stepsmith_shared.tables import log_lines

MAX_LINES = 10_000
MAX_LINE_LENGTH = 2_000


def append_log(connection: sa.Connection, job_id: str, lines: Sequence[str]) -> None:
    """The caller holds the job's row. Past the limit, the oldest lines go."""
    if not lines:
        return
    of_job = log_lines.c.job_id == job_id
    last = connection.scalar(sa.select(sa.func.max(log_lines.c.position)).where(of_job)) or 0
    rows = [
        {"position": position, "line": line[:MAX_LINE_LENGTH].replace("\0", "")}
        for position, line in enumerate(lines, last + 1)
    ]
    connection.execute(log_lines.insert().values(job_id=job_id, logged_at=now()), rows)
    connection.execute(
        log_lines.delete().where(of_job, log_lines.c.position <= last + len(rows) - MAX_LINES)
    )


def read_log(connection: sa.Connection, job_id: str) -> str:
    query = sa.select(log_lines.c.logged_at, log_lines.c.line).where(log_lines.c.job_id == job_id)
    return "".join(
        f"{datetime.fromtimestamp(logged_at, UTC):%Y-%m-%dT%H:%M:%SZ} {line}\n"
        for logged_at, line in connection.execute(query.order_by(log_lines.c.position))
    )
