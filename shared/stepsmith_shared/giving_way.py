"""Which running jobs must stop for queued ones of a higher priority."""

import sqlalchemy as sa

from stepsmith_shared.jobs import COLUMNS, IN_LINE, Job
from stepsmith_shared.tables import jobs
from stepsmith_shared.workers import LiveWorker, live_workers, routes_taken_by

_IS_RUNNING, _IS_QUEUED = jobs.c.status == "running", jobs.c.status == "queued"


def jobs_in_the_way(connection: sa.Connection) -> list[Job]:
    """At most one for each waiting job. The same state gives every reconciler the same answer."""
    lowest = sa.select(sa.func.min(jobs.c.priority)).where(_IS_RUNNING).correlate(None)
    is_urgent = _IS_QUEUED & (jobs.c.priority > lowest.scalar_subquery())
    if not connection.scalar(sa.select(sa.exists().where(is_urgent))):
        return []
    live = live_workers(connection)
    rows = connection.execute(sa.select(*COLUMNS).where(_IS_RUNNING))
    running = {row.id: Job(*row) for row in rows}

    def obstacle(worker: LiveWorker) -> Job | None:
        job = running.get(worker.job_id or "")
        return None if job is None or job.must_give_way or job.cancel_requested else job

    def readiness(worker: LiveWorker) -> tuple[int, ...]:
        """Free workers come first, and then those whose job is last in line."""
        return (1, job.priority, -job.number) if (job := obstacle(worker)) else (0,)

    left, in_the_way = sorted(live, key=readiness), []
    has_a_worker = jobs.c.route.in_(routes_taken_by(each.worker for each in live))
    line = sa.select(jobs.c.route, jobs.c.priority).where(is_urgent, has_a_worker)
    for route, priority in connection.execute(line.order_by(*IN_LINE)).all():
        if not left:
            break
        if worker := next((each for each in left if route in each.worker.routes), None):
            left.remove(worker)
            if (job := obstacle(worker)) and job.priority < priority:
                in_the_way.append(job)
    return in_the_way
