"""What comes before a job's row: its spec is checked, and it gets its own copy of `init_from`."""

from collections.abc import Sequence

from stepsmith.spec import JobSpec
from stepsmith_shared.backend import Backend
from stepsmith_shared.ids import new_id
from stepsmith_shared.leftovers import note_leftovers
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.storage.layout import first_weights_path, job_folder


def resources_of(backend: Backend) -> ServiceResources:
    return ServiceResources(backend.database, backend.storage, backend.settings.max_job_gib)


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
    contents = {name: resources.weights(name).to_bytes() for name in set(starts.values())}
    for job_id, name in starts.items():
        resources.storage.write(first_weights_path(job_id), contents[name])
    return ids
