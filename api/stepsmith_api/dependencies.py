"""What handlers ask for by annotation."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Query, Request
from fastapi.concurrency import contextmanager_in_threadpool

from stepsmith.spec import MAX_SPEC_BYTES
from stepsmith_api.bodies import chunks_of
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


async def room_to_free_room(request: Request, backend: TheBackend) -> AsyncIterator[None]:
    """Deleting, and the cancelling that must come before it, work on a full disk too."""
    async with AsyncExitStack() as loan:
        if request.method == "DELETE" or request.scope["path"].endswith("/cancel"):
            # They wait here, as in threads they could leave none for the one whose turn it is.
            async with request.app.state.turn_to_borrow:
                lent = contextmanager_in_threadpool(backend.disk.reserve_lent())
                await loan.enter_async_context(lent)
        yield


def _job(job_id: str, backend: TheBackend) -> Job:
    with backend.database.read() as connection:
        return get_job(connection, job_id)


TheJob = Annotated[Job, Depends(_job)]


async def _small_body(request: Request) -> bytes:
    """For the library's own reader, so that a spec means the same posted as it does in a file."""
    body = b""
    async for chunk in chunks_of(request):
        body += chunk
        if len(body) > MAX_SPEC_BYTES:  # FastAPI's own limit answers with no problem document
            raise HTTPException(413, f"this call takes at most {MAX_SPEC_BYTES} bytes")
    return body


SmallBody = Annotated[bytes, Depends(_small_body)]


def json_body(schema: str) -> dict[str, object]:
    """The `openapi_extra` of a route that reads this schema from a `SmallBody`."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"requestBody": {"required": True, "content": content}}
