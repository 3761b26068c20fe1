"""Submitting jobs, and changing them."""

from typing import Annotated

from fastapi import (
    APIRouter,
    BackgroundTasks,
    Depends,
    Header,
    HTTPException,
    Query,
    Request,
    Response,
)

from stepsmith.spec import MAX_SPEC_BYTES, parse_spec
from stepsmith_api.dependencies import LARGEST_INTEGER, TheBackend, TheJob
from stepsmith_api.documents import JobDocument, JobPage
from stepsmith_api.problems import documented
from stepsmith_shared import jobs, transitions
from stepsmith_shared.ids import new_id
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.storage import first_weights_path, job_folder

router = APIRouter(prefix="/jobs", tags=["jobs"])

_SPEC_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/JobSpec"}}},
}


async def _posted_spec(request: Request) -> bytes:
    """For the library's own reader, so that a spec means the same posted as it does in a file."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_SPEC_BYTES:  # FastAPI's own limit answers with no problem document
            raise HTTPException(413, f"a spec is at most {MAX_SPEC_BYTES} bytes")
    return body


@router.post(
    "",
    status_code=201,
    responses=documented(409, 413, 422),
    openapi_extra={"requestBody": _SPEC_BODY},
)
def submit_job(
    body: Annotated[bytes, Depends(_posted_spec)],
    backend: TheBackend,
    response: Response,
    afterwards: BackgroundTasks,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> JobDocument:
    """Queue a job. Repeating an `Idempotency-Key` returns the job that it first made."""
    resources = ServiceResources(backend.database, backend.storage, backend.settings.max_job_gib)
    spec, job_id = parse_spec(body, resources), new_id()
    with backend.database.write() as connection:
        job = transitions.submit(connection, spec.model_dump(mode="json"), idempotency_key, job_id)
        if spec.init_from and job.id == job_id:
            first_weights = resources.weights(spec.init_from).to_bytes()
            backend.storage.write(first_weights_path(job.id), first_weights)
    afterwards.add_task(backend.doorbell.ring)
    response.headers["Location"] = f"/jobs/{job.id}"
    return JobDocument.of(job)


@router.get("", responses=documented(422))
def list_jobs(
    backend: TheBackend,
    status: jobs.Status | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_INTEGER)] = None,
) -> JobPage:
    """The newest first."""
    with backend.database.read() as connection:
        found = jobs.list_jobs(connection, limit + 1, status, before=cursor)
    next_cursor = str(found[limit - 1].number) if len(found) > limit else None
    return JobPage(items=[JobDocument.of(job) for job in found[:limit]], next=next_cursor)


@router.get("/{job_id}", responses=documented(404, 422))
def get_job(job: TheJob) -> JobDocument:
    return JobDocument.of(job)


@router.post("/{job_id}/cancel", responses=documented(404, 409, 422))
def cancel_job(job_id: str, backend: TheBackend) -> JobDocument:
    """A running job checkpoints first, and becomes `cancelled` within seconds."""
    with backend.database.write() as connection:
        return JobDocument.of(transitions.cancel(connection, job_id))


@router.post("/{job_id}/resume", responses=documented(404, 409, 422))
def resume_job(job_id: str, backend: TheBackend, afterwards: BackgroundTasks) -> JobDocument:
    """Queue a cancelled or failed job again. It goes on from its last checkpoint."""
    with backend.database.write() as connection:
        job = transitions.resume(connection, job_id)
    afterwards.add_task(backend.doorbell.ring)
    return JobDocument.of(job)


@router.delete("/{job_id}", status_code=204, responses=documented(404, 409, 422))
def delete_job(job_id: str, backend: TheBackend) -> None:
    """Remove an ended job, with its metrics, log and files."""
    with backend.database.write() as connection:
        transitions.delete(connection, job_id)
    backend.storage.remove([job_folder(job_id)])
