"""What a job has produced."""

import csv
import hashlib
import io
import json
import math
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import PlainTextResponse

from stepsmith.formats.result import Result
from stepsmith.kinds import recipe_for
from stepsmith_api.dependencies import LARGEST_INTEGER, TheBackend, TheJob
from stepsmith_api.documents import Metrics, json_response
from stepsmith_api.problems import documented
from stepsmith_shared.errors import ConflictError, NotFoundError
from stepsmith_shared.job_log import read_log
from stepsmith_shared.jobs import get_result
from stepsmith_shared.metrics import read_series
from stepsmith_shared.resources import read_weights
from stepsmith_shared.thinning import Series, stretch_means

router = APIRouter(prefix="/jobs/{job_id}", tags=["outputs"], responses=documented(404, 422))


@router.get("/metrics", response_model=Metrics, responses={200: {"content": {"text/csv": {}}}})
def get_metrics(
    job: TheJob,
    backend: TheBackend,
    names: Annotated[list[str] | None, Query(description="Repeated, or joined by commas")] = None,
    after: Annotated[int, Query(ge=0, le=LARGEST_INTEGER)] = 0,
    until: Annotated[int, Query(ge=0, le=LARGEST_INTEGER)] = LARGEST_INTEGER,
    max_points: Annotated[
        int | None, Query(ge=2, le=LARGEST_INTEGER, description="For each series")
    ] = None,
    keep: Annotated[
        Literal["extremes", "means"], Query(description="Of each stretch, with `max_points`")
    ] = "extremes",
    format: Literal["json", "csv"] = "json",
) -> Response:
    known = recipe_for(job.spec["task"]["kind"]).series(job.spec["task"])
    wanted = dict.fromkeys(",".join(names or known).split(","))
    for name in wanted:
        if name not in known:
            raise NotFoundError(
                f"there is no series {name[:64]!r}; this job has {', '.join(known)}"
            )
    with backend.database.read() as connection:

        def read(name: str) -> Series:
            if max_points and keep == "means":
                whole = read_series(connection, job.id, name, after, until)
                return stretch_means(whole, max_points)
            return read_series(connection, job.id, name, after, until, max_points)

        series = {name: read(name) for name in wanted}
    if format == "csv":
        return Response(_as_csv(series), media_type="text/csv")
    return json_response(Metrics.of(series))


@router.get("/result", response_model=Result, responses=documented(409))
def get_job_result(job: TheJob, backend: TheBackend) -> Response:
    with backend.database.read() as connection:
        result = get_result(connection, job.id)
    if result is None:
        raise ConflictError(f"job {job.id} has no result: its status is {job.status}")
    # Read through the model, which adds the fields that an earlier release did not store.
    return json_response(Result.model_validate_json(result))


@router.get(
    "/weights",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}, 304: {}, **documented(409, 410)},
)
def get_weights(
    job: TheJob, backend: TheBackend, if_none_match: Annotated[str | None, Header()] = None
) -> Response:
    """The best φ on validation so far, as one safetensors file. The `ETag` is its SHA-256."""
    content = read_weights(backend.database, backend.storage, job)
    headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
    if if_none_match == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    headers["Content-Disposition"] = f'attachment; filename="{job.id}.safetensors"'
    return Response(content, headers=headers, media_type="application/octet-stream")


@router.get("/logs", response_class=PlainTextResponse)
def get_logs(job: TheJob, backend: TheBackend) -> PlainTextResponse:
    with backend.database.read() as connection:
        return PlainTextResponse(read_log(connection, job.id))


def _as_csv(series: dict[str, Series]) -> str:
    """A row for each step and a column for each series, empty where a series has no point."""
    columns = [
        dict(zip(steps.tolist(), values.tolist(), strict=True)) for steps, values in series.values()
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["step", *series])
    for step in sorted(set().union(*columns)):
        writer.writerow(
            [step, *(_cell(column[step]) if step in column else "" for column in columns)]
        )
    return text.getvalue()


def _cell(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)  # NaN, Infinity, -Infinity
