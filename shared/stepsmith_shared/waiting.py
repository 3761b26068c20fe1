"""What holds a queued job up."""

from bisect import bisect_left
from collections.abc import Sequence

import sqlalchemy as sa

from stepsmith_shared.jobs import Job
from stepsmith_shared.routing import needs_of
from stepsmith_shared.tables import jobs
from stepsmith_shared.workers import live_workers, routes_taken_by


def reasons_to_wait(connection: sa.Connection, some: Sequence[Job]) -> dict[str, str]:
    """A noun phrase by job id, for each queued job that no idle worker is about to take."""
    queued = [job for job in some if job.status == "queued"]
    live = live_workers(connection) if queued else []
    reasons: dict[str, str] = {}
    for route in {job.route for job in queued}:
        waiting = [job for job in queued if job.route == route]
        able = [each for each in live if route in each.worker.routes]
        if not able:
            reasons |= {job.id: needs_of(route) for job in waiting}
            continue
        idle = sum(each.job_id is None for each in able)
        rivals = routes_taken_by(each.worker for each in able)
        for job, ahead in zip(waiting, _jobs_ahead(connection, waiting, rivals), strict=True):
            if ahead >= idle:
                reasons[job.id] = f"{needs_of(route, free=True)}; {_place_in_line(ahead)}"
    return reasons


def _jobs_ahead(connection: sa.Connection, waiting: Sequence[Job], routes: set[str]) -> list[int]:
    """For each job, the queued ones before it on these routes. The queries read only an index."""
    in_line, ahead = (jobs.c.status == "queued") & jobs.c.route.in_(routes), dict[int, int]()
    for priority in {job.priority for job in waiting}:
        numbers = [job.number for job in waiting if job.priority == priority]
        is_equal = jobs.c.priority == priority
        is_before = (jobs.c.priority > priority) | (is_equal & (jobs.c.number < min(numbers)))
        before_all = connection.execute(sa.select(sa.func.count()).where(in_line, is_before))
        first_place = before_all.scalar_one()
        among = sa.select(jobs.c.number).where(
            in_line, is_equal, jobs.c.number.between(min(numbers), max(numbers))
        )
        line = connection.scalars(among.order_by(jobs.c.number)).all() if numbers[1:] else []
        ahead |= {number: first_place + bisect_left(line, number) for number in numbers}
    return [ahead[job.number] for job in waiting]


def _place_in_line(ahead: int) -> str:
    if not ahead:
        return "it is next in the queue"
    return "1 job is ahead of it" if ahead == 1 else f"{ahead} jobs are ahead of it"
