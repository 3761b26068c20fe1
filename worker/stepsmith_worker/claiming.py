"""Which job a worker takes next."""

from stepsmith_shared import transitions, workers
from stepsmith_shared.backend import Backend
from stepsmith_shared.jobs import Job, oldest_queued_by_route
from stepsmith_shared.routing import on_gpu
from stepsmith_shared.workers import Worker


def next_job(backend: Backend, worker: Worker) -> Job | None:
    """The oldest that it can run. A CPU worker leaves to an idle GPU what that can run too."""
    left: set[str] = set()
    with backend.database.write() as connection:
        if worker.device == "cpu":
            gpus = [each for each in workers.idle_workers(connection) if each.device == "gpu"]
            left = workers.routes_taken_by(gpus)
        lease_seconds = backend.settings.lease_seconds
        job = transitions.claim(connection, lease_seconds, worker.id, worker.routes - left)
        waiting = left and left & oldest_queued_by_route(connection).keys()
    if waiting:  # this worker may have used up the message that was meant for it
        backend.doorbell.ring(set(map(on_gpu, waiting)))
    return job
