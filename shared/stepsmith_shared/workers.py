"""Who is alive. A worker renews its row as it would a lease."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import NamedTuple

import sqlalchemy as sa

import stepsmith
from stepsmith_shared.database import now
from stepsmith_shared.routing import Device, routes_of
from stepsmith_shared.tables import jobs, workers


@dataclass(frozen=True)
class Worker:
    id: str
    host: str
    pid: int
    device: Device
    gpu: str | None
    threads: int
    families: list[str]
    memory_bytes: int | None = None
    """Of its machine."""
    version: str = stepsmith.__version__

    @property
    def routes(self) -> set[str]:
        return routes_of(self.device, self.families)


class LiveWorker(NamedTuple):
    worker: Worker
    started_at: float
    job_id: str | None
    helps_job_id: str | None

    @property
    def is_idle(self) -> bool:
        return not (self.job_id or self.helps_job_id)


def announce(connection: sa.Connection, worker: Worker, seconds: float) -> None:
    renewal = workers.update().where(workers.c.id == worker.id).values(expires_at=now() + seconds)
    if not connection.execute(renewal).rowcount:
        times = {"started_at": now(), "expires_at": now() + seconds}
        connection.execute(workers.insert().values(**asdict(worker), **times))


def withdraw(connection: sa.Connection, worker: Worker) -> None:
    connection.execute(workers.delete().where(workers.c.id == worker.id))


def forget_the_dead(connection: sa.Connection) -> None:
    connection.execute(workers.delete().where(workers.c.expires_at < now() - 3600))


def live_workers(connection: sa.Connection) -> list[LiveWorker]:
    query = sa.select(jobs.c.worker_id, jobs.c.id, jobs.c.attempt).where(jobs.c.status == "running")
    running = connection.execute(query).all()
    job_of = {worker_id: job_id for worker_id, job_id, _ in running}
    helped = {(job_id, attempt): job_id for _, job_id, attempt in running}
    state = workers.c.started_at, workers.c.helps_job_id, workers.c.helps_attempt
    columns = [workers.c[field.name] for field in fields(Worker)]
    live = sa.select(*state, *columns).where(workers.c.expires_at > now())
    return [
        LiveWorker(Worker(*rest), started_at, job_of.get(rest[0]), helped.get((job_id, attempt)))
        for started_at, job_id, attempt, *rest in connection.execute(live.order_by(state[0]))
    ]


def idle_workers(connection: sa.Connection) -> list[Worker]:
    return [each.worker for each in live_workers(connection) if each.is_idle]


def routes_taken_by(some: Iterable[Worker]) -> set[str]:
    return {route for worker in some for route in worker.routes}
