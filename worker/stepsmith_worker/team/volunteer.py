"""An idle worker's time as a helper: it starts the helper's process, and ends it when it must."""

import logging
import subprocess
import threading
from collections import Counter
from contextlib import suppress

from stepsmith_shared import helping
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE, through_outages
from stepsmith_shared.jobs import Job
from stepsmith_shared.lifeline import kill_group, start_child
from stepsmith_shared.mail import discard_old_mail
from stepsmith_shared.workers import Worker
from stepsmith_worker.claiming import job_for_a_helper
from stepsmith_worker.memory import used_gib
from stepsmith_worker.output import follow, is_news

log = logging.getLogger(__name__)


class Volunteer:
    def __init__(self, backend: Backend, worker: Worker, stopping: threading.Event) -> None:
        self._backend, self._worker, self._stopping = backend, worker, stopping
        self._crashes = Counter[tuple[str, int]]()

    def join(self) -> Job | None:
        """A worker that keeps crashing at an attempt leaves it to others."""
        most = self._backend.settings.max_crashes
        shunned = [attempt for attempt, crashes in self._crashes.items() if crashes >= most]
        with self._backend.database.write() as connection:
            return helping.join(connection, self._worker, shunned)

    def help(self, job: Job) -> Job | None:
        """Returns the job that this worker claimed, if that is why it left."""
        log.info("Job %s: helping", job.id)
        arguments = job.id, str(job.attempt), self._worker.id
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

        def on_line(line: str) -> None:
            if is_news(line):
                log.warning("Job %s: %s", job.id, line)

        with start_child("stepsmith_worker.team.child", *arguments, **pipes) as child:
            reader = follow(child.stdout or (), on_line)
            try:
                claimed = self._watch(child, job)
            finally:
                kill_group(child)
                reader.join()
        log.info("Job %s: no longer helping", job.id)
        if not self._stopping.is_set():  # A worker that stops withdraws its whole row.
            through_outages(self._leave)
            discard_old_mail(self._backend)
        return claimed

    def _watch(self, child: subprocess.Popen[str], job: Job) -> Job | None:
        backend, settings = self._backend, self._backend.settings
        while not self._stopping.wait(settings.watch_seconds):
            is_too_large = settings.max_job_gib and used_gib(child.pid) > settings.max_job_gib
            if child.poll() is not None or is_too_large:
                self._crashes[job.id, job.attempt] += 1
                return None
            with suppress(*OUTAGE):
                if claimed := job_for_a_helper(backend, self._worker):
                    return claimed
                with backend.database.read() as connection:
                    if not helping.is_still_wanted(connection, self._worker, job):
                        return None
        return None

    def _leave(self) -> None:
        with self._backend.database.write() as connection:
            helping.leave(connection, self._worker)
