"""Runs the library's training as a job: from the last checkpoint, into the database and storage."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from stepsmith.core.runtime import own_process, tf
from stepsmith.errors import WeightsError
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.weights import Weights
from stepsmith.jobs.running import run_of
from stepsmith.jobs.schema import stored_spec
from stepsmith.training.observer import Observer, Stopped
from stepsmith.training.run import Run
from stepsmith_shared.attempt import Attempt
from stepsmith_shared.database import Database, through_outages
from stepsmith_shared.errors import MissingFileError
from stepsmith_shared.jobs import Job, get_job
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.settings import read_settings
from stepsmith_shared.storage import storage_at
from stepsmith_shared.storage.base import patiently
from stepsmith_shared.storage.layout import first_weights_path
from stepsmith_worker.outcome import PROGRESS, STARTING, Outcome, out_of_memory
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
    own_process()
    settings = read_settings()
    database = Database(settings.database_url)

    def read_job() -> Job:
        with database.read() as connection:
            return replace(get_job(connection, job_id), attempt=attempt_number)

    attempt = Attempt(database, storage_at(settings.storage_url), through_outages(read_job))
    writer = Writer(attempt, settings)

    def begin() -> tuple[Run, TrainingState | None]:
        spec = stored_spec(attempt.job.spec)
        resources = ServiceResources(database, attempt.storage)
        resources.wait_seconds = settings.storage_wait_seconds
        resources.must_finish = attempt.job.predates_screening
        if spec.init_from:
            first_weights = attempt.storage.read(first_weights_path(job_id))
            resources.known_weights[spec.init_from] = Weights.from_bytes(first_weights)
        run = run_of(spec, _JobObserver(writer, send, stopping), resources)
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
        result = run.evaluate(run.train(state))
    except Stopped:
        return Outcome(kind="stopped")
    except (tf.errors.ResourceExhaustedError, MemoryError):
        return out_of_memory("its device had no more")
    finally:
        writer.flush()
    return Outcome(kind="succeeded", text=result.model_dump_json())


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
