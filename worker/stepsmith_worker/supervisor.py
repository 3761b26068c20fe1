"""Sees one attempt through: starts the training process, renews the lease, and ends the attempt."""

import logging
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from stepsmith_shared import helping, transitions, workers
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE, outage_cause, through_outages
from stepsmith_shared.errors import DiskFullError, LeaseLostError
from stepsmith_shared.job_log import MAX_LINES, append_log
from stepsmith_shared.jobs import Job
from stepsmith_shared.leftovers import clean
from stepsmith_shared.lifeline import ask_to_stop, kill_group, start_child
from stepsmith_shared.mail import discard_old_mail
from stepsmith_shared.storage.layout import job_folder
from stepsmith_worker.memory import oom_kills, used_gib
from stepsmith_worker.outcome import (
    HELPERS_WANTED,
    PROGRESS,
    STARTING,
    STOP_SECONDS,
    Outcome,
    out_of_memory,
)
from stepsmith_worker.output import follow, is_news

log = logging.getLogger(__name__)

START_SECONDS = 120
"""Beyond the limit for a stall: loading TensorFlow and compiling the first step are none."""
_FULL_DISK_SECONDS = 5
"""An upload that does not fit fills the disk for a moment, and that should fail no job."""


class Supervisor:
    def __init__(self, backend: Backend, job: Job, stopping: threading.Event) -> None:
        self._backend, self._job, self._stopping = backend, job, stopping
        self._log_lines = deque([f"Attempt {job.attempt} started"], maxlen=MAX_LINES)
        self._last_progress = time.monotonic() + START_SECONDS
        self._outcome: Outcome | None = None
        self._last_had_room = time.monotonic()
        self._helpers_wanted = 0

    def run(self) -> None:
        job = self._job
        log.info("Job %s: attempt %d started", job.id, job.attempt)
        try:
            outcome = self._run_child()
            status = through_outages(lambda: self._end_even_on_a_full_disk(outcome)).status
        except LeaseLostError:
            log.warning("Job %s: attempt %d lost its lease", job.id, job.attempt)
        else:
            log.info("Job %s: %s", job.id, status)
            if not self._stopping.is_set():  # storage may be slow, and the note will do
                clean(self._backend.database, self._backend.storage, job_folder(job.id))
                if job.spec["workers"] > 1:
                    discard_old_mail(self._backend)

    def _run_child(self) -> Outcome:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with start_child(
            "stepsmith_worker.child", self._job.id, str(self._job.attempt), **pipes
        ) as child:
            assert child.stdout is not None
            assert child.stderr is not None
            readers = [
                follow(child.stdout, self._on_message),
                follow(child.stderr, self._on_output),
            ]
            try:
                verdict = self._watch(child)
            finally:
                kill_group(child)
                for reader in readers:
                    reader.join()
        return self._outcome or verdict

    def _watch(self, child: subprocess.Popen[str]) -> Outcome:
        """Return when the child has ended or must be ended; the outcome holds if it gave none."""
        settings, stop_by = self._backend.settings, None
        has_ended = threading.Event()  # `wait` with a timeout would poll, and cost the job time

        def wait() -> None:
            child.wait()
            has_ended.set()

        threading.Thread(target=wait, daemon=True).start()
        interval = settings.watch_seconds
        next_heartbeat = 0.0
        kills = deque[int](maxlen=30)  # a large process takes seconds to go, after it is counted
        while True:
            kills.append(oom_kills())
            if has_ended.wait(min(interval, 0.5)):
                if child.returncode == -signal.SIGKILL and oom_kills() > kills[0]:
                    return out_of_memory("the system ended it")
                return Outcome(kind="stopped") if stop_by else _crash(child.returncode)
            must_stop = self._job.cancel_requested or self._job.must_give_way
            if stop_by is None and (must_stop or self._stopping.is_set()):
                stop_by = time.monotonic() + STOP_SECONDS
                ask_to_stop(child)
            if time.monotonic() >= next_heartbeat:
                next_heartbeat = time.monotonic() + 0.9 * interval
                self._heartbeat()
                if failure := self._failure_for_a_full_disk():
                    return failure
            if settings.max_job_gib and used_gib(child.pid) > settings.max_job_gib:
                return out_of_memory(f"a job may use {settings.max_job_gib:g} GiB here")
            if stop_by and time.monotonic() > stop_by:
                return Outcome(kind="stopped")
            if time.monotonic() - self._last_progress > settings.stall_seconds:
                reason = f"training made no progress for {settings.stall_seconds:g} s"
                return Outcome(kind="crashed", code="stalled", text=reason)

    def _failure_for_a_full_disk(self) -> Outcome | None:
        """With no room in the database, the job could show neither progress nor why it has none."""
        if not (trouble := self._backend.disk.trouble()):
            self._last_had_room = time.monotonic()
            return None
        patience = min(_FULL_DISK_SECONDS, self._backend.settings.storage_wait_seconds)
        if time.monotonic() - self._last_had_room < patience:
            return None
        advice = "free some room, such as by deleting jobs or datasets, and resume this job"
        return Outcome(kind="failed", code=DiskFullError.code, text=f"{trouble}; {advice}")

    def _on_output(self, line: str) -> None:
        if is_news(line):
            self._log_lines.append(line)

    def _on_message(self, line: str) -> None:
        if line.startswith(HELPERS_WANTED):
            self._helpers_wanted = int(line.removeprefix(HELPERS_WANTED))
            return
        self._last_progress = time.monotonic() + (START_SECONDS if line == STARTING else 0)
        if line not in (PROGRESS, STARTING):
            with suppress(ValueError):  # a line cut short by a kill is no outcome
                self._outcome = Outcome.model_validate_json(line)

    def _heartbeat(self) -> None:
        live: list[workers.LiveWorker] = []

        def renew(connection: sa.Connection) -> Job:
            if self._job.spec["workers"] > 1:
                live.extend(workers.live_workers(connection))
            return transitions.renew_lease(
                connection,
                self._job,
                self._backend.settings.lease_seconds,
                helpers_wanted=self._helpers_wanted,
                helper_ids=helping.helpers_of(self._job, live),
            )

        try:
            self._job = self._with_log(renew)
            if routes := helping.routes_to_ring(self._job, live):
                self._backend.doorbell.ring(routes)
        except OUTAGE as error:
            log.warning("Job %s: could not renew the lease: %s", self._job.id, outage_cause(error))

    def _end_even_on_a_full_disk(self, outcome: Outcome) -> Job:
        with self._backend.disk.reserve_lent():
            return self._end_attempt(outcome)

    def _end_attempt(self, outcome: Outcome) -> Job:
        before = self._with_log(lambda connection: transitions.fence(connection, self._job))
        with self._backend.database.write() as connection:
            match outcome.kind:
                case "stopped":
                    return transitions.hand_back(connection, before)
                case "failed":
                    return transitions.fail(connection, before, outcome.code, outcome.text)
                case "crashed":
                    tries = self._backend.settings.max_crashes
                    return transitions.crash(connection, before, outcome.code, outcome.text, tries)
                case "succeeded":
                    return transitions.succeed(connection, before, outcome.text)

    def _with_log(self, fenced: Callable[[sa.Connection], Job]) -> Job:
        """Run a fenced write, and store the child's new output in the same transaction."""
        lines = list(self._log_lines)
        with self._backend.database.write() as connection:
            job = fenced(connection)
            append_log(connection, job.id, lines)
        for _ in lines:
            self._log_lines.popleft()
        return job


def _crash(exit_code: int) -> Outcome:
    how = (
        f"was killed ({signal.strsignal(-exit_code)})"
        if exit_code < 0
        else f"exited with {exit_code}"
    )
    return Outcome(kind="crashed", code="crashed", text=f"the training process {how}")
