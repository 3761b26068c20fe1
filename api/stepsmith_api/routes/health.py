"""Whether the service can work."""

import logging
from typing import Literal

from fastapi import APIRouter, Response

import stepsmith
from stepsmith.core import paths
from stepsmith.formats.result import Document
from stepsmith_api.dependencies import TheBackend
from stepsmith_api.documents import json_response
from stepsmith_shared.backend import Backend
from stepsmith_shared.disk import is_full
from stepsmith_shared.workers import LiveWorker, live_workers

log = logging.getLogger(__name__)

router = APIRouter(tags=["service"])

State = Literal["ok", "down"]


class Health(Document):
    status: State
    version: str
    checks: dict[str, State]
    """`disk` is listed, as down, while that of the home, the database or storage is full."""
    workers: int
    """That are alive. With none, jobs are accepted and wait."""


@router.get("/health", response_model=Health, responses={503: {"model": Health}})
def get_health(backend: TheBackend) -> Response:
    """Needs no token, so causes go to the server's log only."""

    workers: list[LiveWorker] = []

    def check_database() -> None:
        with backend.database.read() as connection:
            workers.extend(live_workers(connection))

    parts = {
        "database": check_database,
        "broker": backend.doorbell.declare,
        "storage": backend.storage.check,
    }
    checks: dict[str, State] = {}
    for name, check in parts.items():
        try:
            check()
            checks[name] = "ok"
        except Exception as error:
            log.warning("The %s is down: %s", name, type(error).__name__)
            checks[name] = "down"
    if _has_a_full_disk(backend):
        checks["disk"] = "down"
    is_well = "down" not in checks.values()
    health = Health(
        status="ok" if is_well else "down",
        version=stepsmith.__version__,
        checks=checks,
        workers=len(workers),
    )
    return json_response(health, 200 if is_well else 503)


def _has_a_full_disk(backend: Backend) -> bool:
    file = backend.database.file
    folders = {paths.home_location(), file and file.parent, backend.storage.folder}
    full = [folder for folder in folders if folder and is_full(folder)]
    for folder in full:
        log.warning("The disk that holds %s is full", folder)
    return bool(full)
