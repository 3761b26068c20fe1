"""Play the worker's part against the real store."""

from stepsmith.jobs.parsing import parse_spec
from stepsmith_shared import transitions, workers
from stepsmith_shared.attempt import Attempt
from stepsmith_shared.backend import Backend
from stepsmith_shared.ids import new_id
from stepsmith_shared.jobs import get_job
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.settings import Settings
from stepsmith_shared.workers import Worker
from tests.support.specs import few_shot


def change(backend, transition, *arguments):
    with backend.database.write() as connection:
        return transition(connection, *arguments)


def read(backend, query, *arguments):
    with backend.database.read() as connection:
        return query(connection, *arguments)


def current(backend, job):
    return read(backend, get_job, job.id)


def submit(backend, key=None, spec=None):
    stored = parse_spec(spec or few_shot()).model_dump(mode="json")
    return change(backend, transitions.submit, stored, key)


def claim(backend, lease_seconds=300, worker=None):
    worker_id, routes = (worker.id, worker.routes) if worker else ("a worker", {"auto"})
    return change(backend, transitions.claim, lease_seconds, worker_id, routes)


def announce(backend, device="cpu", families=(), seconds=300, threads=1, memory_bytes=None):
    worker = Worker(new_id(), "host", 1, device, None, threads, list(families), memory_bytes)
    change(backend, workers.announce, worker, seconds)
    return worker


def begin_attempt(backend, from_step=0, lease_seconds=300, worker=None, evaluated=0):
    job = claim(backend, lease_seconds, worker)
    attempt = Attempt(backend.database, backend.storage, job)
    attempt.start_from(from_step, job.checkpoint_path, evaluated)
    return attempt


def held_out_classes(backend, dataset):
    """Those of the test part, as a job with default sizes loads them."""
    resources = ServiceResources(backend.database, backend.storage)
    preprocessing = resources.splits(dataset)["standard"].preprocessing
    return resources.dataset(dataset, "standard", preprocessing).parts["test"]


def losses(steps, value=float):
    return [(step, {"loss": value(step)}) for step in steps]


def with_settings(backend, **changes):
    return Backend(Settings(**dict(backend.settings) | changes))
