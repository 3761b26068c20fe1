"""Uploaded datasets. A row is written only once its file is whole in storage."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.facts import TableFacts
from stepsmith.formats.status import ENDED
from stepsmith.kinds import recipe_for
from stepsmith_shared.errors import ConflictError, KeyReusedError, NotFoundError
from stepsmith_shared.idempotency import insert_once
from stepsmith_shared.leftovers import note_leftovers
from stepsmith_shared.rows import newest_first, row_by_id
from stepsmith_shared.storage.layout import dataset_folder
from stepsmith_shared.tables import datasets, jobs


@dataclass(frozen=True)
class Upload:
    number: int
    id: str
    name: str
    created_at: float
    facts: DatasetFacts | TableFacts


_COLUMNS = [datasets.c[name] for name in ("number", "id", "name", "created_at", "facts")]


def add_dataset(
    connection: sa.Connection,
    dataset_id: str,
    name: str,
    facts: DatasetFacts | TableFacts,
    details: Any,
    idempotency_key: str | None = None,
) -> Upload:
    """A key that was used before gives the dataset that it made then."""
    stored = facts.model_dump() | ({"kind": "table"} if isinstance(facts, TableFacts) else {})
    values = {"id": dataset_id, "name": name, "facts": stored, "details": details}
    upload = _upload(insert_once(connection, datasets, _COLUMNS, idempotency_key, values))
    if (upload.name, upload.facts, get_details(connection, upload.id)) != (name, facts, details):
        raise KeyReusedError(f"this Idempotency-Key made dataset {upload.id}, from another upload")
    return upload


def get_dataset(connection: sa.Connection, dataset_id: str, *, lock: bool = False) -> Upload:
    return _upload(row_by_id(connection, _COLUMNS, "dataset", dataset_id, lock))


def get_details(connection: sa.Connection, dataset_id: str) -> Any:
    return connection.scalar(sa.select(datasets.c.details).where(datasets.c.id == dataset_id))


def list_datasets(connection: sa.Connection, limit: int, before: int | None) -> list[Upload]:
    return [_upload(row) for row in connection.execute(newest_first(_COLUMNS, limit, before))]


def hold_datasets(connection: sa.Connection, *specs: dict[str, Any]) -> None:
    """Before a job is queued: until the commit, nobody can delete what it needs."""
    # In one order, or two submissions could deadlock.
    for dataset_id in sorted({each for spec in specs for each in _uploads_in(spec)}):
        try:
            get_dataset(connection, dataset_id, lock=True)
        except NotFoundError:
            raise ConflictError(f"the job's dataset {dataset_id} has been deleted") from None


def delete_dataset(connection: sa.Connection, dataset_id: str) -> None:
    if dataset_id in BUILT_IN or dataset_id in BUILT_IN_TABLES:
        raise ConflictError(f"{dataset_id} is built in, and cannot be deleted")
    get_dataset(connection, dataset_id, lock=True)
    unfinished = sa.select(jobs.c.id, jobs.c.status, jobs.c.spec).where(jobs.c.status.not_in(ENDED))
    for job_id, status, spec in connection.execute(unfinished).all():
        if dataset_id in _uploads_in(spec):
            raise ConflictError(f"job {job_id} is {status} and uses dataset {dataset_id}")
    connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
    note_leftovers(connection, dataset_folder(dataset_id))


def _uploads_in(spec: dict[str, Any]) -> set[str]:
    return set(recipe_for(spec["task"]["kind"]).datasets(spec["task"])) - {
        *BUILT_IN,
        *BUILT_IN_TABLES,
    }


def _upload(row: sa.Row[Any]) -> Upload:
    facts = (TableFacts if row.facts.get("kind") == "table" else DatasetFacts)(**row.facts)
    return Upload(row.number, row.id, row.name, row.created_at, facts)
