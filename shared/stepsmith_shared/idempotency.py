"""Requests that are safe to repeat."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from stepsmith_shared.database import now


def insert_once(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[sa.Column[Any]],
    key: str | None,
    values: dict[str, Any],
) -> Any:
    """The new row, or the one that this key made before. The caller checks that they agree."""
    insert = table.insert().values(**values, idempotency_key=key, created_at=now())
    try:
        with connection.begin_nested():
            return connection.execute(insert.returning(*columns)).one()
    except sa.exc.IntegrityError:
        if key is None:
            raise
        return connection.execute(sa.select(*columns).where(table.c.idempotency_key == key)).one()
