"""What handlers ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Header, HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from stepsmith.spec import MAX_SPEC_BYTES
from stepsmith_shared.backend import Backend
from stepsmith_shared.jobs import Job, get_job

LARGEST_INTEGER = 2**31 - 1
"""What an integer column holds on Postgres."""

PageSize = Annotated[int, Query(ge=1, le=500)]
PageCursor = Annotated[int | None, Query(ge=0, le=LARGEST_INTEGER)]
IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=255)]


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]


def _job(job_id: str, backend: TheBackend) -> Job:
    with backend.database.read() as connection:
        return get_job(connection, job_id)


TheJob = Annotated[Job, Depends(_job)]


async def _small_body(request: Request) -> bytes:
    """For the library's own reader, so that a spec means the same posted as it does in a file."""
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_SPEC_BYTES:  # FastAPI's own limit answers with no problem document
                raise HTTPException(413, f"this call takes at most {MAX_SPEC_BYTES} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the request was cut off") from None
    return body


SmallBody = Annotated[bytes, Depends(_small_body)]


def json_body(schema: str) -> dict[str, object]:
    """The `openapi_extra` of a route that reads this schema from a `SmallBody`."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"requestBody": {"required": True, "content": content}}
