"""The service's own figures, for Prometheus. All but the streams are the same from every API."""

from collections import Counter
from typing import Any, get_args

import sqlalchemy as sa
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from stepsmith.formats.status import Status
from stepsmith_api.dependencies import TheBackend
from stepsmith_shared.database import now
from stepsmith_shared.routing import Device
from stepsmith_shared.tables import jobs
from stepsmith_shared.transitions import HAS_EXPIRED
from stepsmith_shared.workers import live_workers, routes_taken_by

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def get_service_metrics(backend: TheBackend, request: Request) -> PlainTextResponse:
    count, is_queued = sa.func.count(), jobs.c.status == "queued"
    with backend.database.read() as connection:
        live = live_workers(connection)
        by_status = dict(
            connection.execute(sa.select(jobs.c.status, count).group_by("status")).all()
        )
        served = routes_taken_by(each.worker for each in live)

        def total(value: sa.ColumnElement[Any], where: sa.ColumnElement[bool]) -> float:
            return connection.scalar(sa.select(value).where(where)) or 0

        stranded = total(count, is_queued & jobs.c.route.not_in(served))
        waited = total(now() - sa.func.min(jobs.c.created_at), is_queued)
        expired = total(count, HAS_EXPIRED)
        pace = total(sa.func.sum(jobs.c.steps_per_second), jobs.c.status == "running")
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"stepsmith_{name}", meaning, labels, registry=registry)

    gauge("queue_depth", "Jobs that are queued").set(by_status.get("queued", 0))
    gauge("queue_unroutable", "Queued jobs that no live worker can run").set(stranded)
    gauge("queue_oldest_seconds", "Since the oldest queued job was submitted").set(waited)
    gauge("steps_per_second", "Outer steps, of all running jobs").set(pace)
    gauge("open_streams", "Of this API process").set(request.app.state.feed.open_streams)
    leases = gauge("leases", "Of running jobs", "state")
    leases.labels("held").set(by_status.get("running", 0) - expired)
    leases.labels("expired").set(expired)
    statuses = gauge("jobs", "All jobs", "status")
    for status in get_args(Status):
        statuses.labels(status).set(by_status.get(status, 0))
    states = Counter((x.worker.device, "idle" if x.is_idle else "busy") for x in live)
    workers = gauge("workers", "Live workers", "device", "state")
    for device in get_args(Device):
        for state in ("busy", "idle"):
            workers.labels(device, state).set(states[device, state])
    helpers = gauge("helpers", "Workers that help a running job", "job_id")
    for job_id, number in Counter(x.helps_job_id for x in live if x.helps_job_id).items():
        helpers.labels(job_id).set(number)
    return PlainTextResponse(generate_latest(registry))
