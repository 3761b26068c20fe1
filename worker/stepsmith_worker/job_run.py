"""The library's run of a stored job. A leader and its helpers all make the same one."""

from stepsmith.formats.weights import Weights
from stepsmith.jobs.own_process import own_process
from stepsmith.jobs.running import run_of
from stepsmith.jobs.schema import stored_spec
from stepsmith.training.observer import Observer
from stepsmith.training.run import Run
from stepsmith_shared.database import Database
from stepsmith_shared.jobs import Job
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.settings import Settings
from stepsmith_shared.storage.base import Storage
from stepsmith_shared.storage.layout import first_weights_path


def run_for(
    job: Job,
    database: Database,
    storage: Storage,
    settings: Settings,
    observer: Observer | None = None,
) -> Run:
    spec, resources = stored_spec(job.spec), ServiceResources(database, storage)
    resources.wait_seconds = settings.storage_wait_seconds
    resources.must_finish = job.predates_screening
    if spec.init_from:
        first_weights = storage.read(first_weights_path(job.id))
        resources.known_weights[spec.init_from] = Weights.from_bytes(first_weights)
    own_process(spec, resources)
    return run_of(spec, observer, resources)
