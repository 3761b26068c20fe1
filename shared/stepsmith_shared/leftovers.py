"""Files that nothing points at: old checkpoints, and what a killed process left half done.

Only places that this database has noted are ever cleaned. So a new or restored database that is
pointed at another's storage deletes none of it.
"""

import logging
from contextlib import suppress

import sqlalchemy as sa

from stepsmith_shared.database import Database, now
from stepsmith_shared.errors import NotFoundError, StorageError
from stepsmith_shared.jobs import get_job
from stepsmith_shared.storage.base import Storage
from stepsmith_shared.storage.layout import (
    attempt_of,
    dataset_folder,
    first_weights_path,
    model_folder,
)
from stepsmith_shared.tables import datasets, leftovers, models

log = logging.getLogger(__name__)

DELAY_SECONDS = 6 * 3600
"""Longer than writing any file takes."""
_AT_ONCE = 200


def note_leftovers(connection: sa.Connection, place: str) -> None:
    """A job's folder or an upload's, before files are written there or when they are let go."""
    connection.execute(leftovers.insert().values(path=place, due_at=now() + DELAY_SECONDS))


def clean(database: Database, storage: Storage, place: str) -> bool:
    """Whether storage answered. If not, the note brings it up again."""
    try:
        # Listed first: a file that appears later is not in the list, and so is safe.
        files = storage.files_in(place)
        with database.read() as connection:
            unused = _unused(connection, place, files)
        storage.remove([place] if unused is None else unused)
    except StorageError as error:
        log.warning("Could not clean up: %s", error)
        return False
    return True


def clean_what_is_due(database: Database, storage: Storage) -> None:
    due = sa.select(leftovers.c.number).where(leftovers.c.due_at <= now()).limit(_AT_ONCE)
    taken = leftovers.update().where(leftovers.c.number.in_(due.with_for_update(skip_locked=True)))
    with database.write() as connection:
        rows = connection.execute(
            taken.values(due_at=now() + DELAY_SECONDS).returning(
                leftovers.c.number, leftovers.c.path
            )
        ).all()
    for number, place in rows:
        if not clean(database, storage, place):
            return
        with database.write() as connection:
            connection.execute(leftovers.delete().where(leftovers.c.number == number))


def _unused(connection: sa.Connection, place: str, files: list[str]) -> list[str] | None:
    """None if the place's owner is gone."""
    owner = place.rpartition("/")[2]
    table = {dataset_folder(owner): datasets, model_folder(owner): models}.get(place)
    if table is not None:
        is_there = connection.scalar(sa.select(table.c.id).where(table.c.id == owner))
        return [] if is_there else None
    with suppress(NotFoundError):
        job = get_job(connection, owner)
        used = {*job.checkpoint_paths, job.weights_path, first_weights_path(job.id)}
        last_ended = job.attempt - (job.status == "running")
        return [path for path in files if path not in used and attempt_of(path) <= last_ended]
    return None
