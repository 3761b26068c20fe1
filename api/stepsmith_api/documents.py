"""The JSON that the API answers with."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import Response
from pydantic import BaseModel, Field

from stepsmith.core.parts import Part
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.data.images.dataset_file import Skipped
from stepsmith.data.images.facts import ListedFacts
from stepsmith.data.tables.facts import TableFacts
from stepsmith.formats.result import Document, Figure
from stepsmith.formats.status import Phase, Status
from stepsmith.jobs.task_key import task_key
from stepsmith.resources.base import Resources
from stepsmith_shared.jobs import Job
from stepsmith_shared.thinning import Series
from stepsmith_shared.uploads import Upload
from stepsmith_shared.waiting import reasons_to_wait


class JobError(Document):
    code: str
    message: str


class JobDocument(Document):
    id: str
    name: str
    status: Status
    phase: Phase | None
    """What it is doing, if it is running."""
    spec: dict[str, Any]
    """With every default filled in."""
    task_key: str
    """The same for jobs whose scores are of the same task, and so may be ranked together."""
    step: int
    """The last outer step whose points can be read."""
    attempt: int
    cancel_requested: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    run_seconds: float | None
    """The time that it has spent running, over all attempts."""
    error: JobError | None
    has_weights: bool
    """Whether φ can be downloaded."""
    weights_step: int | None
    """The outer step of the φ that would be downloaded."""
    waiting_for: str | None
    """What holds it up, if it is queued and no idle worker is about to take it."""
    worker_id: str | None
    """Of its last attempt."""
    helper_ids: list[str]
    """The other workers that are helping it now."""
    sweep_id: str | None
    sweep_values: dict[str, Any] | None
    """What its sweep set, by field."""
    steps_per_second: float | None
    features_progress: float | None
    """From 0 to 1, once a running job has begun to compute a backbone's features."""
    evaluation_progress: float | None
    """From 0 to 1, once evaluation has begun."""
    seconds_left: float | None
    """Of its present phase."""

    @classmethod
    def of(cls, connection: sa.Connection, job: Job) -> "JobDocument":
        return cls.each_of(connection, [job])[0]

    @classmethod
    def each_of(cls, connection: sa.Connection, jobs: Sequence[Job]) -> list["JobDocument"]:
        reasons = reasons_to_wait(connection, jobs)

        def derived(job: Job) -> dict[str, Any]:
            left, pace = job.spec["outer"]["steps"] - job.step, job.steps_per_second
            return {
                "name": job.spec["name"],
                "task_key": task_key(job.spec),
                "has_weights": job.weights_path is not None,
                "waiting_for": reasons.get(job.id),
                "seconds_left": left / pace if pace else job.phase_seconds_left,
            }

        return [cls.model_validate(vars(job) | derived(job)) for job in jobs]


class JobPage(Document):
    items: list[JobDocument]
    next: str | None
    """The `cursor` of the next page."""


class _Listed(BaseModel):
    id: str
    name: str
    built_in: bool
    created_at: datetime | None


class ImagesSummary(ListedFacts, _Listed):
    kind: Literal["images"]


class ImagesDocument(ImagesSummary):
    class_names: dict[Part, list[str]] | None = None
    skipped: list[Skipped] = Field([])


class TableDocument(TableFacts, _Listed):
    kind: Literal["table"]


DatasetSummary = Annotated[ImagesSummary | TableDocument, Field(discriminator="kind")]
DatasetDocument = Annotated[ImagesDocument | TableDocument, Field(discriminator="kind")]


def upload_summary(upload: Upload[Any]) -> DatasetSummary:
    return _summary(upload.facts, vars(upload) | {"built_in": False})


def built_in_summary(name: str) -> DatasetSummary:
    facts = BUILT_IN[name][STANDARD] if name in BUILT_IN else Resources().table_facts(name)
    return _summary(facts, {"id": name, "name": name, "built_in": True, "created_at": None})


def with_details(summary: DatasetSummary, details: dict[str, Any]) -> DatasetDocument:
    if isinstance(summary, TableDocument):
        return summary
    return ImagesDocument(**dict(summary), **details)


def _summary(facts: ListedFacts | TableFacts, listed: dict[str, Any]) -> DatasetSummary:
    if isinstance(facts, TableFacts):
        return TableDocument.model_validate({**listed, **dict(facts), "kind": "table"})
    return ImagesSummary.model_validate({**listed, **dict(facts), "kind": "images"})


class Sample(Document):
    label: str
    part: Part
    image: str
    """A PNG, as a `data:` URL."""


class Samples(Document):
    items: list[Sample]


class SampleRows(Document):
    columns: list[str]
    rows: list[list[str]]
    """Each cell as text, which is empty for an empty cell."""


class DatasetPage(Document):
    items: list[DatasetSummary]
    next: str | None


class SeriesDocument(Document):
    steps: list[int]
    values: list[Figure]


class Metrics(Document):
    series: dict[str, SeriesDocument]

    @classmethod
    def of(cls, series: dict[str, Series]) -> "Metrics":
        return cls(
            series={
                name: SeriesDocument(steps=steps.tolist(), values=values.tolist())
                for name, (steps, values) in series.items()
            }
        )


def json_response(document: BaseModel, status: int = 200) -> Response:
    return Response(document.model_dump_json(), status, media_type="application/json")


def next_cursor(found: Sequence[Any], limit: int) -> str | None:
    """`found` is the page, and one row more if there is any."""
    return str(found[limit - 1].number) if len(found) > limit else None
