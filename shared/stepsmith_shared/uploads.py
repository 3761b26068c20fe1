"""Uploaded datasets and models. A row is written only once its file is whole in storage."""

from collections import ChainMap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.images.facts import DatasetFacts, ListedFacts
from stepsmith.data.models.facts import ModelOutline
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.facts import TableFacts
from stepsmith.formats.status import ENDED
from stepsmith.kinds import recipe_for
from stepsmith_shared.errors import ConflictError, KeyReusedError, NotFoundError
from stepsmith_shared.idempotency import insert_once
from stepsmith_shared.leftovers import note_leftovers
from stepsmith_shared.rows import newest_first, row_by_id
from stepsmith_shared.storage.layout import dataset_folder, model_folder
from stepsmith_shared.tables import datasets, jobs, models

Facts = TypeVar("Facts", bound=BaseModel)


@dataclass(frozen=True)
class Upload(Generic[Facts]):
    number: int
    id: str
    name: str
    created_at: float
    facts: Facts


@dataclass(frozen=True)
class Uploads(Generic[Facts]):
    """All the uploads of one sort."""

    noun: str
    table: sa.Table
    folder: Callable[[str], str]
    read_facts: Callable[[dict[str, Any]], Facts]
    named_in: Callable[[dict[str, Any]], Collection[str]]
    """Those that a spec needs."""
    built_in: Collection[str] = ()

    def add(
        self,
        connection: sa.Connection,
        upload_id: str,
        name: str,
        facts: Facts,
        details: Any,
        idempotency_key: str | None = None,
    ) -> Upload[Facts]:
        """A key that was used before gives the upload that it made then."""
        stored = facts.model_dump() | ({"kind": "table"} if isinstance(facts, TableFacts) else {})
        values = {"id": upload_id, "name": name, "facts": stored, "details": details}
        row = insert_once(connection, self.table, self._columns, idempotency_key, values)
        made = self._upload(row)
        if (made.name, made.facts, self.details(connection, made.id)) != (name, facts, details):
            raise KeyReusedError(
                f"this Idempotency-Key made {self.noun} {made.id}, from another upload"
            )
        return made

    def get(self, connection: sa.Connection, upload_id: str, lock: bool = False) -> Upload[Facts]:
        return self._upload(row_by_id(connection, self._columns, self.noun, upload_id, lock))

    def details(self, connection: sa.Connection, upload_id: str) -> Any:
        return row_by_id(connection, [self.table.c.details], self.noun, upload_id).details

    def newest(
        self, connection: sa.Connection, limit: int, before: int | None
    ) -> list[Upload[Facts]]:
        rows = connection.execute(newest_first(self._columns, limit, before))
        return [self._upload(row) for row in rows]

    def hold(self, connection: sa.Connection, *specs: dict[str, Any]) -> None:
        named = {each for spec in specs for each in self.named_in(spec)}
        # In one order, or two submissions could deadlock.
        for upload_id in sorted(named.difference(self.built_in)):
            try:
                self.get(connection, upload_id, lock=True)
            except NotFoundError:
                raise ConflictError(f"the job's {self.noun} {upload_id} has been deleted") from None

    def delete(self, connection: sa.Connection, upload_id: str) -> None:
        if upload_id in self.built_in:
            raise ConflictError(f"{upload_id} is built in, and cannot be deleted")
        self.get(connection, upload_id, lock=True)
        users = sa.select(jobs.c.id, jobs.c.status, jobs.c.spec).where(jobs.c.status.not_in(ENDED))
        for job_id, status, spec in connection.execute(users).all():
            if upload_id in self.named_in(spec):
                raise ConflictError(f"job {job_id} is {status} and uses {self.noun} {upload_id}")
        connection.execute(self.table.delete().where(self.table.c.id == upload_id))
        note_leftovers(connection, self.folder(upload_id))

    @property
    def _columns(self) -> list[sa.Column[Any]]:
        return [self.table.c[name] for name in ("number", "id", "name", "created_at", "facts")]

    def _upload(self, row: sa.Row[Any]) -> Upload[Facts]:
        return Upload(row.number, row.id, row.name, row.created_at, self.read_facts(row.facts))


def _dataset_facts(stored: dict[str, Any]) -> ListedFacts | TableFacts:
    if stored.get("kind") == "table":
        return TableFacts(**stored)
    return (DatasetFacts if "side" in stored else ListedFacts)(**stored)


def _datasets_in(spec: dict[str, Any]) -> list[str]:
    return recipe_for(spec["task"]["kind"]).datasets(spec["task"])


def _models_in(spec: dict[str, Any]) -> list[str]:
    model = spec.get("model") or {}
    return [model["id"]] if model.get("kind") == "keras" else []


DATASETS = Uploads(
    "dataset",
    datasets,
    dataset_folder,
    _dataset_facts,
    _datasets_in,
    ChainMap[str, Any](BUILT_IN, BUILT_IN_TABLES),
)
MODELS = Uploads("model", models, model_folder, ModelOutline.model_validate, _models_in)


def hold_uploads(connection: sa.Connection, *specs: dict[str, Any]) -> None:
    """Before a job is queued: until the commit, nobody can delete what it needs."""
    DATASETS.hold(connection, *specs)
    MODELS.hold(connection, *specs)
