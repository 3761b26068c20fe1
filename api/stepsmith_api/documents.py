"""The JSON that the API answers with."""

from datetime import datetime
from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field

from stepsmith.data.catalog import BUILT_IN, STANDARD
from stepsmith.data.dataset_file import Skipped
from stepsmith.data.facts import DatasetFacts, Part
from stepsmith.result import Document
from stepsmith_shared.datasets import Upload
from stepsmith_shared.jobs import Job, Status
from stepsmith_shared.metrics import Series


class JobError(Document):
    code: str
    message: str


class JobDocument(Document):
    id: str
    name: str
    status: Status
    spec: dict[str, Any]
    """With every default filled in."""
    step: int
    """The last outer step whose points can be read."""
    attempt: int
    cancel_requested: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    error: JobError | None

    @classmethod
    def of(cls, job: Job) -> "JobDocument":
        return cls.model_validate({**vars(job), "name": job.spec["name"]})


class JobPage(Document):
    items: list[JobDocument]
    next: str | None
    """The `cursor` of the next page."""


class DatasetSummary(DatasetFacts):
    id: str
    name: str
    built_in: bool
    created_at: datetime | None

    @classmethod
    def of(cls, upload: Upload) -> "DatasetSummary":
        return cls.model_validate({**vars(upload), **dict(upload.facts), "built_in": False})

    @classmethod
    def built_in_named(cls, name: str) -> "DatasetSummary":
        facts = dict(BUILT_IN[name][STANDARD])
        return cls(id=name, name=name, built_in=True, created_at=None, **facts)


class DatasetDocument(DatasetSummary):
    class_names: dict[Part, list[str]] | None = None
    skipped: list[Skipped] = Field([])


class DatasetPage(Document):
    items: list[DatasetSummary]
    next: str | None


class SeriesDocument(Document):
    steps: list[int]
    values: list[float]
    """A value that is not finite is the string "NaN", "Infinity" or "-Infinity"."""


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
