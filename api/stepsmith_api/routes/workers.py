"""Who is alive, and who runs what."""

from datetime import datetime

from fastapi import APIRouter

from stepsmith.formats.result import Document
from stepsmith_api.dependencies import TheBackend
from stepsmith_shared.routing import Device
from stepsmith_shared.workers import live_workers

router = APIRouter(tags=["service"])


class WorkerDocument(Document):
    id: str
    host: str
    pid: int
    device: Device
    gpu: str | None
    """As `CUDA_VISIBLE_DEVICES` names it on that host."""
    threads: int
    memory_bytes: int | None
    """Of its machine."""
    families: list[str]
    """The task families that are installed there."""
    started_at: datetime
    job_id: str | None
    helps_job_id: str | None
    """The job that it helps while it has none of its own."""


class WorkerList(Document):
    items: list[WorkerDocument]


@router.get("/workers")
def list_workers(backend: TheBackend) -> WorkerList:
    """Those that have been heard from within a lease, the oldest first."""
    with backend.database.read() as connection:
        live = live_workers(connection)
    return WorkerList(
        items=[WorkerDocument.model_validate(vars(x.worker) | x._asdict()) for x in live]
    )
