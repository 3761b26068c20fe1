"""Whether the service can work."""

import logging
from typing import Literal

from fastapi import APIRouter, Response

import stepsmith
from stepsmith.result import Document
from stepsmith_api.dependencies import TheBackend
from stepsmith_api.documents import json_response
from stepsmith_shared.workers import LiveWorker, live_workers

log = logging.getLogger(__name__)

router = APIRouter(tags=["service"])

State = Literal["ok", "down"]


class Health(Document):
    status: State
    version: str
    checks: dict[str, State]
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
    is_well = "down" not in checks.values()
    health = Health(
        status="ok" if is_well else "down",
        version=stepsmith.__version__,
        checks=checks,
        workers=len(workers),
    )
    return json_response(health, 200 if is_well else 503)
