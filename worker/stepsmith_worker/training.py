"""Runs the library's training as a job: from the last checkpoint, into the database and storage."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stepsmith.core.runtime import tf
from stepsmith.errors import WeightsError
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.weights import Weights
from stepsmith.training.observer import Observer, Stopped
from stepsmith.training.run import Run
from stepsmith_shared.attempt import Attempt
from stepsmith_shared.database import Database, through_outages
from stepsmith_shared.errors import MissingFileError
from stepsmith_shared.jobs import Job, get_job
from stepsmith_shared.settings import Settings, read_settings
from stepsmith_shared.storage import storage_at
from stepsmith_shared.storage.base import patiently
from stepsmith_worker.job_run import run_for
from stepsmith_worker.outcome import HELPERS_WANTED, PROGRESS, STARTING, Outcome, out_of_memory
from stepsmith_worker.writer import Writer

log = logging.getLogger("stepsmith.job")


def train_job(
    job_id: str,
    attempt_number: int,
    send: Callable[[str], None],
    on_ready: Callable[[Callable[[], None]], None],
    stopping: threading.Event,
) -> Outcome:
    """`on_ready` is given the way to save the last whole step, without waiting for the next."""
    settings = read_settings()
    database = Database(settings.database_url)

    def read_job() -> Job:
        with database.read() as connection:
            return replace(get_job(connection, job_id), attempt=attempt_number)

    attempt = Attempt(database, storage_at(settings.storage_url), through_outages(read_job))
    writer = Writer(attempt, settings)

    def begin() -> tuple[Run, TrainingState | None]:
        observer = _JobObserver(writer, send, stopping)
        run = run_for(attempt.job, database, attempt.storage, settings, observer)
        state, path = last_checkpoint(attempt)
        step, evaluated = (state.step, len(state.evaluated)) if state else (0, 0)
        attempt.start_from(step, path, evaluated)
        return run, state

    def save_now() -> None:
        run.checkpoint_now()
        writer.flush()

    try:
        run, state = patiently(lambda: through_outages(begin), settings.storage_wait_seconds)
        on_ready(save_now)
        with _with_helpers(run, state, attempt.job, settings, send):
            result = run.evaluate(run.train(state))
    except Stopped:
        return Outcome(kind="stopped")
    except (tf.errors.ResourceExhaustedError, MemoryError):
        return out_of_memory("its device had no more")
    finally:
        writer.flush()
    return Outcome(kind="succeeded", text=result.model_dump_json())


@contextmanager
def _with_helpers(
    run: Run, state: TrainingState | None, job: Job, settings: Settings, send: Callable[[str], None]
) -> Iterator[None]:
    if not (most := job.spec["workers"] - 1):
        yield
        return
    # Celery is slow to import, and only these need it.
    from stepsmith_shared.doorbell import Doorbell
    from stepsmith_shared.mail import Mail
    from stepsmith_worker.team.leader import Leader
    from stepsmith_worker.team.machine import this_machine

    def on_wanted(count: int) -> None:
        send(f"{HELPERS_WANTED}{min(count, most)}")

    mail = Mail(Doorbell(settings.broker_url), job.id, job.attempt)
    leader = Leader(mail, run.executor, this_machine(), run.study.timed_work, on_wanted)
    with leader.leading(), run.evaluating_ahead(state):
        yield


def last_checkpoint(attempt: Attempt) -> tuple[TrainingState | None, str | None]:
    cause = None
    for path in attempt.job.checkpoint_paths:
        try:
            return TrainingState.from_bytes(attempt.storage.read(path)), path
        except WeightsError as error:
            cause = f"{path} {error}"
        except MissingFileError as error:
            cause = str(error)
        log.warning("Skipping checkpoint: %s", cause)
    if cause:  # starting again would replace the job's curves and its best φ
        raise MissingFileError(f"no checkpoint of this job can be read: {cause}")
    return None, None


@dataclass
class _JobObserver(Observer):
    writer: Writer
    send: Callable[[str], None]
    stopping: threading.Event
    _next_report: float = 0.0
    """The first call comes before the first step, and so is no progress."""

    def on_features(self, done: float, seconds_left: float | None) -> None:
        self.writer.add_features(done, seconds_left)
        if not seconds_left:  # None are finished yet, or all are.
            self.send(STARTING)
            self._next_report = 0.0

    def on_points(self, step: int, points: dict[str, float]) -> None:
        self.writer.add_points(step, points)

    def on_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        self.writer.add_checkpoint(state, weights)

    def on_evaluation(self, done: float, seconds_left: float | None) -> None:
        self.writer.add_evaluation(done, seconds_left)

    def keep_going(self) -> bool:
        self.writer.raise_any_failure()
        if time.monotonic() >= self._next_report:
            if self._next_report:
                self.send(PROGRESS)
            self._next_report = time.monotonic() + 0.5
        return not self.stopping.is_set()
