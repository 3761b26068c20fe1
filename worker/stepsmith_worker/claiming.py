"""Which job a worker takes next."""

import time

from stepsmith_shared import transitions, workers
from stepsmith_shared.backend import Backend
from stepsmith_shared.jobs import Job, highest_priority, oldest_queued_by_route
from stepsmith_shared.routing import on_device
from stepsmith_shared.workers import Worker

_GPU_HEAD_START_SECONDS = 3


def next_job(backend: Backend, worker: Worker) -> Job | None:
    """The first that it can run. An idle GPU gets a head start on those that both can."""
    contested = _also_for_an_idle_gpu(backend, worker) if worker.device == "cpu" else set()
    if contested:  # this worker may have used up the message that was meant for it
        backend.doorbell.ring({on_device("gpu", route) for route in contested})
        others = worker.routes - contested
        if _is_first(backend, others, contested) and (job := _claim(backend, worker, others)):
            return job
        time.sleep(_GPU_HEAD_START_SECONDS)  # and no more, as that worker may never hear
    return _claim(backend, worker, worker.routes)


def job_for_a_helper(backend: Backend, worker: Worker) -> Job | None:
    """One that waits, and that no idle worker can take. So each such job frees one helper."""
    with backend.database.read() as connection:
        if routes := worker.routes & oldest_queued_by_route(connection).keys():
            routes -= workers.routes_taken_by(workers.idle_workers(connection))
    if not routes or backend.disk.trouble():
        return None
    return _claim(backend, worker, routes)


def _claim(backend: Backend, worker: Worker, routes: set[str]) -> Job | None:
    with backend.database.write() as connection:
        return transitions.claim(connection, backend.settings.lease_seconds, worker.id, routes)


def _also_for_an_idle_gpu(backend: Backend, worker: Worker) -> set[str]:
    with backend.database.read() as connection:
        gpus = [each for each in workers.idle_workers(connection) if each.device == "gpu"]
        shared = worker.routes & workers.routes_taken_by(gpus)
        return shared and shared & oldest_queued_by_route(connection).keys()


def _is_first(backend: Backend, routes: set[str], rivals: set[str]) -> bool:
    """Or a job that has just given way would be taken up again."""
    with backend.database.read() as connection:
        return highest_priority(connection, routes) >= highest_priority(connection, rivals)
