"""A job's status and points as they happen, as server-sent events."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from stepsmith.series import series_names
from stepsmith_api.dependencies import TheBackend, TheJob
from stepsmith_api.documents import JobDocument, Metrics
from stepsmith_api.problems import documented
from stepsmith_shared.database import OUTAGE, Database
from stepsmith_shared.errors import NotFoundError
from stepsmith_shared.jobs import ENDED, get_job
from stepsmith_shared.metrics import Cursor, catch_up, read_series

router = APIRouter(tags=["outputs"])

POLL_SECONDS = 0.2
MAX_STEPS_IN_AN_EVENT = 5_000


@router.get(
    "/jobs/{job_id}/events", response_class=EventSourceResponse, responses=documented(404, 422)
)
async def stream_events(
    job: TheJob,
    backend: TheBackend,
    request: Request,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{1,9}:[0-9]{1,9}$")] = "0:0",
) -> AsyncIterator[ServerSentEvent]:
    """Events `status`, `points` and `rewind`. The stream ends when the job has."""
    follower = _Follower(backend.database, job.id, Cursor(*map(int, last_event_id.split(":"))))
    while not follower.is_done and not request.app.state.is_closing():
        try:
            events = await run_in_threadpool(follower.poll)
        except NotFoundError:
            return
        except OUTAGE:
            events = []
        for event in events:
            yield event
        if not ((follower.is_behind and events) or follower.is_done):
            await anyio.sleep(POLL_SECONDS)


class _Follower:
    def __init__(self, database: Database, job_id: str, cursor: Cursor) -> None:
        self._database, self._job_id, self._cursor = database, job_id, cursor
        self._last_status: object = None
        self.is_behind = self.is_done = False

    def poll(self) -> list[ServerSentEvent]:
        with self._database.read() as connection:
            job = get_job(connection, self._job_id)
            start = catch_up(connection, job.id, self._cursor)
            until = min(job.step, start.step + MAX_STEPS_IN_AN_EVENT)
            names = series_names(job.spec["task"]["kind"]) if until > start.step else ()
            series = {
                name: read_series(connection, job.id, name, start.step, until) for name in names
            }

        events = []
        was_rewound, self._cursor = start.step < self._cursor.step, start
        if was_rewound:
            events.append(self._event("rewind", json.dumps({"step": start.step})))
        if series:
            self._cursor = start._replace(step=until)
            events.append(self._event("points", Metrics.of(series).model_dump_json()))
        self.is_behind = until < job.step
        self.is_done = job.status in ENDED and not self.is_behind
        status = (job.status, job.attempt, job.cancel_requested)
        if (
            status != self._last_status and not self.is_behind
        ):  # an ending comes after all the points
            self._last_status = status
            events.append(self._event("status", JobDocument.of(job).model_dump_json()))
        return events

    def _event(self, name: str, data: str) -> ServerSentEvent:
        return ServerSentEvent(
            event=name, raw_data=data, id=f"{self._cursor.attempt}:{self._cursor.step}"
        )
