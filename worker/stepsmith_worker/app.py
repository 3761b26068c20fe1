"""The Celery application: one task, which works through the queued jobs and helps running ones."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from celery import signals
from celery.exceptions import SecurityWarning

from stepsmith_shared import workers
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE, outage_cause, through_outages
from stepsmith_shared.doorbell import CLAIM_TASK, queue_for
from stepsmith_shared.reconciler import reconciling
from stepsmith_shared.repeating import repeating
from stepsmith_shared.workers import Worker
from stepsmith_worker.claiming import next_job
from stepsmith_worker.supervisor import Supervisor
from stepsmith_worker.team.volunteer import Volunteer

log = logging.getLogger(__name__)


def run_worker(backend: Backend, worker: Worker) -> None:
    """Run until SIGTERM or Ctrl-C, then checkpoint the current job and hand it back."""
    celery, stopping = backend.doorbell.celery, threading.Event()
    volunteer = Volunteer(backend, worker, stopping)

    def may_claim() -> bool:
        """On a full disk every job would fail in turn, so they stay queued until there is room."""
        return not (stopping.is_set() or backend.disk.trouble())

    def claim_jobs() -> None:
        try:
            while may_claim():
                if not (job := next_job(backend, worker)):
                    if not (helped := volunteer.join()):
                        return
                    job = volunteer.help(helped)
                if job:
                    Supervisor(backend, job, stopping).run()
        except OUTAGE as error:  # it is rung for again
            log.warning("Could not claim a job: %s", outage_cause(error))

    celery.task(name=CLAIM_TASK)(claim_jobs)
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    signals.worker_ready.connect(lambda **_: backend.doorbell.ring([worker.device]), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # leaves logging as it is set up
    warnings.simplefilter("ignore", SecurityWarning)  # about pickle under root; only JSON is read
    backend.declare_queues(worker.routes)
    # The solo pool holds no message while it is busy, and lets signals reach the task.
    consumer = celery.Worker(
        pool="solo",
        use_eventloop=False,  # it would send the early acknowledgement only after the job
        queues=sorted(map(queue_for, worker.routes)),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    with _announced(backend, worker), reconciling(backend):
        consumer.start()


@contextmanager
def _announced(backend: Backend, worker: Worker) -> Iterator[None]:
    lease_seconds = backend.settings.lease_seconds

    def announce() -> None:
        with backend.database.write() as connection:
            workers.announce(connection, worker, lease_seconds)

    through_outages(announce)
    where = f"GPU {worker.gpu}" if worker.gpu else "the CPU"
    log.info("Worker %s: on %s; threads: %d", worker.id, where, worker.threads)
    try:
        with repeating("announce this worker", announce, lease_seconds / 4):
            yield
    finally:
        with suppress(*OUTAGE), backend.database.write() as connection:
            workers.withdraw(connection, worker)
