"""A job's status and points as they happen, as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Header, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from stepsmith.formats.status import ENDED
from stepsmith_api.dependencies import TheJob
from stepsmith_api.feed import POLL_SECONDS, STATUS_FIELDS, Feed, Watch
from stepsmith_api.problems import documented
from stepsmith_shared.database import OUTAGE
from stepsmith_shared.errors import NotFoundError
from stepsmith_shared.metrics import Cursor

router = APIRouter(tags=["outputs"])


async def _watch(job: TheJob, request: Request) -> AsyncIterator[Watch]:
    """A dependency, as a stream that has begun can no longer be refused."""
    with request.app.state.feed.watching(job.id) as watch:
        yield watch


@router.get(
    "/jobs/{job_id}/events", response_class=EventSourceResponse, responses=documented(404, 422, 429)
)
async def stream_events(
    job: TheJob,
    watch: Annotated[Watch, Depends(_watch)],
    request: Request,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{1,9}:[0-9]{1,9}$")] = "0:0",
) -> AsyncIterator[ServerSentEvent]:
    """Events `status`, `points` and `rewind`. The stream ends when the job has."""
    feed: Feed = request.app.state.feed
    is_closing, cursor = request.app.state.is_closing, Cursor(*map(int, last_event_id.split(":")))
    last_status: object = None
    while not is_closing():
        changed: asyncio.Event = watch.changed
        try:
            # A shared read may be from a moment before this stream was opened.
            update = await feed.read(job.id, cursor, shared=last_status is not None)
        except NotFoundError:
            return
        except OUTAGE:
            await anyio.sleep(POLL_SECONDS)
            continue
        if update.start.step < cursor.step:
            yield _event("rewind", json.dumps({"step": update.start.step}), update.start)
        cursor, now = update.end, update.job
        if update.points:
            yield _event("points", update.points, cursor)
        if cursor.step < now.step:  # an ending comes after all the points
            continue
        if (status := [getattr(now, name) for name in STATUS_FIELDS]) != last_status:
            last_status = status
            yield _event("status", now.model_dump_json(), cursor)
        if now.status in ENDED:
            return
        while not (changed.is_set() or is_closing()):
            with anyio.move_on_after(1):
                await changed.wait()


def _event(name: str, data: str, cursor: Cursor) -> ServerSentEvent:
    return ServerSentEvent(event=name, raw_data=data, id=f"{cursor.attempt}:{cursor.step}")
