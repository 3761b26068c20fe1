"""Reading the tables whose rows have an `id` for people, and a `number` for their order."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from stepsmith_shared.errors import NotFoundError
from stepsmith_shared.ids import could_be_id


def row_by_id(
    connection: sa.Connection,
    columns: Sequence[sa.Column[Any]],
    noun: str,
    row_id: str,
    lock: bool = False,
) -> Any:
    query = sa.select(*columns).where(columns[0].table.c.id == row_id)
    if could_be_id(row_id) and (
        row := connection.execute(query.with_for_update() if lock else query).first()
    ):
        return row
    raise NotFoundError(f"there is no {noun} {row_id[:64]!r}")


def newest_first(
    columns: Sequence[sa.Column[Any]], limit: int, before: int | None
) -> sa.Select[*tuple[Any, ...]]:
    number = columns[0].table.c.number
    query = sa.select(*columns).order_by(number.desc()).limit(limit)
    return query if before is None else query.where(number < before)
