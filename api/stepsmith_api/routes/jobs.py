"""Submitting jobs, and changing them."""

import logging
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query, Response

from stepsmith.formats.status import Status
from stepsmith.jobs.parsing import parse_spec
from stepsmith_api.dependencies import (
    IdempotencyKey,
    PageCursor,
    PageSize,
    SmallBody,
    TheBackend,
    json_body,
)
from stepsmith_api.documents import JobDocument, JobPage, next_cursor
from stepsmith_api.problems import documented
from stepsmith_api.submission import reserve_ids, resources_of
from stepsmith_shared import jobs, transitions
from stepsmith_shared.leftovers import clean
from stepsmith_shared.storage.layout import job_folder

log = logging.getLogger(__name__)

router = APIRouter(prefix="/jobs", tags=["jobs"])

_Text = Annotated[str | None, Query(max_length=200, pattern=r"^[^\x00]*$")]


@router.post(
    "",
    status_code=201,
    responses=documented(400, 409, 410, 413, 422, 429),
    openapi_extra=json_body("JobSpec"),
)
def submit_job(
    body: SmallBody,
    backend: TheBackend,
    response: Response,
    afterwards: BackgroundTasks,
    idempotency_key: IdempotencyKey = None,
) -> JobDocument:
    """Queue a job. Repeating an `Idempotency-Key` returns the job that it first made."""
    resources = resources_of(backend)
    spec = parse_spec(body, resources)
    (job_id,) = reserve_ids(resources, [spec])
    with backend.database.write() as connection:
        job = transitions.submit(connection, spec.model_dump(mode="json"), idempotency_key, job_id)
        if job.id == job_id:
            transitions.refuse_a_longer_queue(connection, backend.settings.max_queued_jobs)
        document = JobDocument.of(connection, job)
    log.info("Job %s: submitted", job.id)
    if not document.waiting_for:  # A busy worker looks for the next job by itself.
        afterwards.add_task(backend.doorbell.ring, [job.route])
    response.headers["Location"] = f"/jobs/{job.id}"
    return document


@router.get("", responses=documented(422))
def list_jobs(
    backend: TheBackend,
    status: Status | None = None,
    sweep: _Text = None,
    search: _Text = None,
    limit: PageSize = 50,
    cursor: PageCursor = None,
) -> JobPage:
    """The newest first. `search` is in the name, kind, target or group, or starts the id."""
    with backend.database.read() as connection:
        found = jobs.list_jobs(
            connection, limit + 1, before=cursor, status=status, sweep_id=sweep, search=search
        )
        items = JobDocument.each_of(connection, found[:limit])
    return JobPage(items=items, next=next_cursor(found, limit))


@router.get("/{job_id}", responses=documented(404, 422))
def get_job(job_id: str, backend: TheBackend) -> JobDocument:
    with backend.database.read() as connection:
        return JobDocument.of(connection, jobs.get_job(connection, job_id))


@router.post("/{job_id}/cancel", responses=documented(404, 409, 422))
def cancel_job(job_id: str, backend: TheBackend) -> JobDocument:
    """A running job checkpoints first, and becomes `cancelled` within seconds."""
    with backend.database.write() as connection:
        document = JobDocument.of(connection, transitions.cancel(connection, job_id))
    log.info("Job %s: asked to cancel", job_id)
    return document


@router.post("/{job_id}/resume", responses=documented(404, 409, 422, 429))
def resume_job(job_id: str, backend: TheBackend, afterwards: BackgroundTasks) -> JobDocument:
    """Queue a cancelled or failed job again. It goes on from its last checkpoint."""
    with backend.database.write() as connection:
        job = transitions.resume(connection, job_id)
        transitions.refuse_a_longer_queue(connection, backend.settings.max_queued_jobs)
        document = JobDocument.of(connection, job)
    log.info("Job %s: queued again", job_id)
    afterwards.add_task(backend.doorbell.ring, [job.route])
    return document


@router.delete("/{job_id}", status_code=204, responses=documented(404, 409, 422))
def delete_job(job_id: str, backend: TheBackend) -> None:
    """Remove an ended job, with its metrics, log and files."""
    with backend.database.write() as connection:
        transitions.delete(connection, job_id)
    log.info("Job %s: deleted", job_id)
    clean(backend.database, backend.storage, job_folder(job_id))
