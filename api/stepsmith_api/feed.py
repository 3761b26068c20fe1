"""What the open event streams of one process share, so that the database's load follows the jobs.

One query watches all their jobs. Streams that stand at the same point of a job share one read.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa
from fastapi.concurrency import run_in_threadpool

from stepsmith.kinds import recipe_for
from stepsmith_api.documents import JobDocument, Metrics
from stepsmith_shared.database import OUTAGE, Database
from stepsmith_shared.errors import BusyError
from stepsmith_shared.jobs import get_job
from stepsmith_shared.metrics import Cursor, catch_up, read_series
from stepsmith_shared.tables import jobs

POLL_SECONDS = 0.25
MAX_STEPS_IN_AN_EVENT = 5_000

_SHARES_DONE = ("features_progress", "evaluation_progress")
STATUS_FIELDS = ("status", "attempt", "cancel_requested", "phase", "helper_ids", *_SHARES_DONE)
"""A stream sends the job again when one of these changes."""
_STATE = [jobs.c[name] for name in ("step", *STATUS_FIELDS)]


class Update(NamedTuple):
    job: JobDocument
    start: Cursor
    """Below the reader's cursor, if points were dropped."""
    end: Cursor
    points: str | None
    """From `start` to `end`, as JSON."""


@dataclass
class Watch:
    streams: int = 0
    state: object = "unknown"
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set at the next change, and then replaced."""
    reads: dict[Cursor, "asyncio.Future[Update]"] = field(default_factory=dict)


class Feed:
    def __init__(self, database: Database, max_streams: int) -> None:
        self._database, self._max_streams = database, max_streams
        self._watches: dict[str, Watch] = {}
        self._polling: asyncio.Task[None] | None = None
        self.open_streams = 0

    @contextmanager
    def watching(self, job_id: str) -> Iterator[Watch]:
        if self.open_streams >= self._max_streams:
            raise BusyError(f"at most {self._max_streams} streams may be open; try again later")
        watch = self._watches.setdefault(job_id, Watch())
        watch.streams += 1
        self.open_streams += 1
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            yield watch
        finally:
            self.open_streams -= 1
            watch.streams -= 1
            if not watch.streams:
                del self._watches[job_id]

    async def read(self, job_id: str, cursor: Cursor, *, shared: bool) -> Update:
        if not shared:
            return await run_in_threadpool(self._read, job_id, cursor)
        reads = self._watches[job_id].reads
        if cursor not in reads:
            reads[cursor] = asyncio.ensure_future(run_in_threadpool(self._read, job_id, cursor))
        return await asyncio.shield(reads[cursor])  # one stream's end must not cancel the others'

    async def _poll(self) -> None:
        while watches := dict(self._watches):
            for watch in watches.values():
                watch.reads.clear()  # failed ones too
            with suppress(*OUTAGE):
                states = await run_in_threadpool(self._states, list(watches))
                for job_id, watch in watches.items():
                    if (state := states.get(job_id)) != watch.state:
                        watch.changed.set()
                        watch.state, watch.changed, watch.reads = state, asyncio.Event(), {}
            await asyncio.sleep(POLL_SECONDS)

    def _states(self, job_ids: list[str]) -> dict[str, object]:
        with self._database.read() as connection:
            rows = connection.execute(sa.select(jobs.c.id, *_STATE).where(jobs.c.id.in_(job_ids)))
            return {job_id: state for job_id, *state in rows}

    def _read(self, job_id: str, cursor: Cursor) -> Update:
        with self._database.read() as connection:
            job = get_job(connection, job_id)
            document, start = JobDocument.of(connection, job), catch_up(connection, job_id, cursor)
            until = min(job.step, start.step + MAX_STEPS_IN_AN_EVENT)
            if until <= start.step:
                return Update(document, start, start, None)
            series = {
                name: read_series(connection, job_id, name, start.step, until)
                for name in recipe_for(job.spec["task"]["kind"]).series(job.spec["task"])
            }
        points = Metrics.of(series).model_dump_json()
        return Update(document, start, start._replace(step=until), points)
