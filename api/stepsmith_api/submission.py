"""What comes before a job's row: its spec is checked, and it gets its own copy of `init_from`."""

from collections.abc import Sequence
from functools import cached_property

from stepsmith.spec import JobSpec
from stepsmith_shared.backend import Backend
from stepsmith_shared.ids import new_id
from stepsmith_shared.leftovers import note_leftovers
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.storage.layout import first_weights_path, job_folder
from stepsmith_shared.workers import Worker, live_workers


class SubmissionResources(ServiceResources):
    """What a spec is checked against. The machine is a worker's, as the job will not run here."""

    @property
    def cores(self) -> int:
        """With no live worker it is one, so that no job is refused for cores that may not come."""
        return self._roomiest_worker.threads if self._roomiest_worker else 1

    @property
    def memory_bytes(self) -> int:
        announced = self._roomiest_worker.memory_bytes if self._roomiest_worker else None
        return announced if announced and not self.max_job_gib else super().memory_bytes

    @cached_property
    def _roomiest_worker(self) -> Worker | None:
        with self.database.read() as connection:
            live = [each.worker for each in live_workers(connection)]
        return max(live, key=lambda each: (each.memory_bytes or 0, -each.threads), default=None)


def resources_of(backend: Backend) -> SubmissionResources:
    return SubmissionResources(backend.database, backend.storage, backend.settings.max_job_gib)


def reserve_ids(resources: ServiceResources, specs: Sequence[JobSpec]) -> list[str]:
    """Files come first, so no transaction waits for storage. With no row, they are cleaned up."""
    ids = [new_id() for _ in specs]
    starts = {
        job_id: spec.init_from for job_id, spec in zip(ids, specs, strict=True) if spec.init_from
    }
    if starts:
        with resources.database.write() as connection:
            for job_id in starts:
                note_leftovers(connection, job_folder(job_id))
    for job_id, name in starts.items():
        resources.storage.write(first_weights_path(job_id), resources.weights(name).to_bytes())
    return ids
