"""What handlers ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Request

from stepsmith_shared.backend import Backend
from stepsmith_shared.jobs import Job, get_job

LARGEST_INTEGER = 2**31 - 1
"""What an integer column holds on Postgres."""


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]


def _job(job_id: str, backend: TheBackend) -> Job:
    with backend.database.read() as connection:
        return get_job(connection, job_id)


TheJob = Annotated[Job, Depends(_job)]
