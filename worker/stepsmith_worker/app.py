"""The Celery application: one task, which works through the queued jobs."""

import threading
import warnings

from celery import signals
from celery.exceptions import SecurityWarning

from stepsmith_shared import transitions
from stepsmith_shared.backend import Backend
from stepsmith_shared.doorbell import CLAIM_TASK
from stepsmith_shared.reconciler import reconciling
from stepsmith_worker.supervisor import Supervisor


def run_worker(backend: Backend) -> None:
    """Run until SIGTERM or Ctrl-C, then checkpoint the current job and hand it back."""
    celery, stopping = backend.doorbell.celery, threading.Event()

    def claim_jobs() -> None:
        while not stopping.is_set():
            with backend.database.write() as connection:
                job = transitions.claim(connection, backend.settings.lease_seconds)
            if job is None:
                return
            Supervisor(backend, job, stopping).run()

    celery.task(name=CLAIM_TASK)(claim_jobs)
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # leaves logging as it is set up
    warnings.simplefilter("ignore", SecurityWarning)  # about pickle under root; only JSON is read
    # The solo pool holds no message while it is busy, and lets signals reach the task.
    worker = celery.Worker(
        pool="solo", quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True
    )
    with reconciling(backend):
        worker.start()
