"""Which workers help which job. A helper writes only to its own row."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from stepsmith_shared.jobs import COLUMNS, IN_LINE, Job, get_job
from stepsmith_shared.routing import on_device
from stepsmith_shared.tables import jobs, workers
from stepsmith_shared.workers import LiveWorker, Worker, live_workers

_WANTS_HELP = (jobs.c.status == "running") & (jobs.c.helpers_wanted > 0)


def join(
    connection: sa.Connection, worker: Worker, shunned: Collection[tuple[str, int]] = ()
) -> Job | None:
    """Become a helper of the first job that lacks one. `shunned` holds ids with their attempts."""
    query = sa.select(*COLUMNS).where(_WANTS_HELP).order_by(*IN_LINE)
    candidates = [Job(*row) for row in connection.execute(query)]
    live = live_workers(connection) if candidates else []
    for job in candidates:
        if (job.id, job.attempt) in shunned or not _may_join(worker, job, live):
            continue
        job = get_job(connection, job.id, lock=True)  # So that two cannot take the last place.
        if _may_join(worker, job, live_workers(connection)):
            _set_helped(connection, worker, job.id, job.attempt)
            return job
    return None


def leave(connection: sa.Connection, worker: Worker) -> None:
    _set_helped(connection, worker, None, None)


def is_still_wanted(connection: sa.Connection, worker: Worker, job: Job) -> bool:
    attempt = _WANTS_HELP & (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt)
    wanted = connection.scalar(sa.select(jobs.c.helpers_wanted).where(attempt)) or 0
    return worker.id in helpers_of(job, live_workers(connection))[:wanted]


def helpers_of(job: Job, live: Sequence[LiveWorker]) -> list[str]:
    return [each.worker.id for each in live if each.helps_job_id == job.id]


def routes_to_ring(job: Job, live: Sequence[LiveWorker]) -> list[str]:
    """One for each idle worker that could fill a free place."""
    leader = [each for each in live if each.job_id == job.id]
    able = [x.worker for x in live if x.is_idle and _may_join(x.worker, job, leader)]
    free = max(job.helpers_wanted - len(helpers_of(job, live)), 0)
    return [on_device(each.device, job.route) for each in able[:free]]


def _may_join(worker: Worker, job: Job, live: Sequence[LiveWorker]) -> bool:
    leaders = [(x.worker.device, x.worker.version) for x in live if x.job_id == job.id]
    is_able = job.route in worker.routes and (worker.device, worker.version) in leaders
    return is_able and len({*helpers_of(job, live)} - {worker.id}) < job.helpers_wanted


def _set_helped(
    connection: sa.Connection, worker: Worker, job_id: str | None, attempt: int | None
) -> None:
    values = {"helps_job_id": job_id, "helps_attempt": attempt}
    connection.execute(workers.update().where(workers.c.id == worker.id).values(values))
