"""Runs the library's training as a job: from the last checkpoint, into the database and storage."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from stepsmith.errors import WeightsError
from stepsmith.runtime import own_process
from stepsmith.spec import JobSpec
from stepsmith.training.observer import Observer, Stopped
from stepsmith.training.run import Run
from stepsmith.training.state import TrainingState
from stepsmith.weights import Weights
from stepsmith_shared.attempt import Attempt
from stepsmith_shared.database import Database, through_outages
from stepsmith_shared.errors import MissingFileError, StorageError
from stepsmith_shared.jobs import Job, get_job
from stepsmith_shared.metrics import StepPoints
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.settings import read_settings
from stepsmith_shared.storage import Storage, first_weights_path
from stepsmith_worker.outcome import PROGRESS, Outcome

log = logging.getLogger("stepsmith.job")

FLUSH_SECONDS = 0.25


def train_job(
    job_id: str,
    attempt_number: int,
    send: Callable[[str], None],
    has_work: threading.Event,
    stopping: threading.Event,
) -> Outcome:
    own_process()
    settings = read_settings()
    database = Database(settings.database_url)

    def read_job() -> Job:
        with database.read() as connection:
            return replace(get_job(connection, job_id), attempt=attempt_number)

    attempt = Attempt(database, Storage(settings.storage_url), through_outages(read_job))
    spec = JobSpec.model_validate(attempt.job.spec)
    resources = ServiceResources(database, attempt.storage)
    if spec.init_from:
        first_weights = attempt.storage.read(first_weights_path(job_id))
        resources.known_weights[spec.init_from] = Weights.from_bytes(first_weights)
    observer = _JobObserver(attempt, send, stopping)
    run = through_outages(lambda: Run(spec, observer, resources))
    state, path = last_checkpoint(attempt)
    attempt.start_from(state.step if state else 0, path)
    has_work.set()
    try:
        result = run.evaluate(run.train(state))
    except Stopped:
        return Outcome(kind="stopped")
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
        raise StorageError(f"no checkpoint of this job can be read: {cause}")
    return None, None


class _JobObserver(Observer):
    """Points are written by a thread of their own, so that training never waits for them."""

    def __init__(
        self, attempt: Attempt, send: Callable[[str], None], stopping: threading.Event
    ) -> None:
        self._attempt, self._send, self._stopping = attempt, send, stopping
        self._pending: deque[StepPoints] = deque()
        self._flushing = threading.Lock()
        self._failure: Exception | None = None
        self._next_report = 0.0
        threading.Thread(target=self._keep_flushing, name="flusher", daemon=True).start()

    def on_points(self, step: int, points: dict[str, float]) -> None:
        self._pending.append((step, points))

    def on_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        self._flush()  # first, so that a checkpoint is never ahead of the curve
        self._attempt.save(state.step, state.to_bytes(), weights.to_bytes())

    def keep_going(self) -> bool:
        if self._failure:
            raise self._failure
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + 0.5
            self._send(PROGRESS)
        return not self._stopping.is_set()

    def _flush(self) -> None:
        with self._flushing:
            if rows := list(self._pending):
                self._attempt.append_points(rows)
                for _ in rows:
                    self._pending.popleft()

    def _keep_flushing(self) -> None:
        try:
            while True:
                time.sleep(FLUSH_SECONDS)
                self._flush()
        except Exception as error:  # raised again in the training thread
            self._failure = error
