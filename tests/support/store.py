"""Play the worker's part against the real store."""

from stepsmith.spec import parse_spec
from stepsmith_shared import transitions
from stepsmith_shared.attempt import Attempt
from stepsmith_shared.jobs import get_job
from tests.support.specs import few_shot


def change(backend, transition, *arguments):
    with backend.database.write() as connection:
        return transition(connection, *arguments)


def read(backend, query, *arguments):
    with backend.database.read() as connection:
        return query(connection, *arguments)


def current(backend, job):
    return read(backend, get_job, job.id)


def submit(backend, key=None):
    return change(backend, transitions.submit, parse_spec(few_shot()).model_dump(mode="json"), key)


def begin_attempt(backend, from_step=0, lease_seconds=300):
    job = change(backend, transitions.claim, lease_seconds)
    attempt = Attempt(backend.database, backend.storage, job)
    attempt.start_from(from_step, job.checkpoint_path)
    return attempt


def losses(steps, value=float):
    return [(step, {"loss": value(step)}) for step in steps]
