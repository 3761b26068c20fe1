"""A job's points, checkpoints and progress. A thread writes them, so that the job never waits."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial

from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.weights import Weights
from stepsmith_shared.attempt import Attempt
from stepsmith_shared.metrics import StepPoints
from stepsmith_shared.settings import Settings
from stepsmith_shared.storage.base import patiently

_PACE_FLUSHES = 40
_Progress = tuple[float, float | None]


class Writer:
    def __init__(self, attempt: Attempt, settings: Settings) -> None:
        self._attempt, self._settings = attempt, settings
        self._points: deque[StepPoints] = deque()
        self._checkpoint: deque[tuple[TrainingState, Weights]] = deque(maxlen=1)  # the latest
        self._features: deque[_Progress] = deque(maxlen=1)
        self._evaluation: deque[_Progress] = deque(maxlen=1)
        self._last_step = (0, 0.0)
        self._recent_steps: deque[tuple[int, float]] = deque(maxlen=_PACE_FLUSHES)
        self._flushing = threading.Lock()
        self._failure: Exception | None = None
        threading.Thread(target=self._keep_flushing, name="writer", daemon=True).start()

    def add_features(self, done: float, seconds_left: float | None) -> None:
        self._features.append((done, seconds_left))

    def add_points(self, step: int, points: dict[str, float]) -> None:
        self._last_step = step, time.monotonic()
        self._points.append((step, points))

    def add_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        self._checkpoint.append((state, weights))

    def add_evaluation(self, done: float, seconds_left: float | None) -> None:
        self._evaluation.append((done, seconds_left))

    def raise_any_failure(self) -> None:
        if self._failure:
            raise self._failure

    def flush(self) -> None:
        with self._flushing:
            self.raise_any_failure()
            try:
                # Taken before the points, so that neither is ever ahead of the curve.
                evaluation = self._evaluation.pop() if self._evaluation else None
                checkpoint = self._checkpoint.pop() if self._checkpoint else None
                rows = [self._points.popleft() for _ in range(len(self._points))]
                # Taken last and written first, so that the phase never goes back to them.
                if self._features:
                    self._attempt.report_features(*self._features.pop())
                if rows:
                    self._attempt.append_points(rows, self._steps_per_second())
                if checkpoint:
                    self._save(*checkpoint)
                if evaluation:
                    self._attempt.report_evaluation(*evaluation)
            except Exception as error:
                self._failure = error
                raise

    def _save(self, state: TrainingState, weights: Weights) -> None:
        merit = state.best and state.best.merit[0]
        save = partial(
            self._attempt.save,
            state.step,
            state.to_bytes(),
            weights.to_bytes(),
            merit if isinstance(merit, float) and math.isfinite(merit) else None,
            weights_step=weights.metadata.step,
            evaluated=len(state.evaluated),
        )
        patiently(save, self._settings.storage_wait_seconds)

    def _steps_per_second(self) -> float | None:
        self._recent_steps.append(self._last_step)
        (first, then), (last, now) = self._recent_steps[0], self._recent_steps[-1]
        is_training = last < self._attempt.job.spec["outer"]["steps"]
        return (last - first) / (now - then) if is_training and now > then else None

    def _keep_flushing(self) -> None:
        with suppress(Exception):  # raised again in the training thread
            while True:
                time.sleep(self._settings.flush_seconds)
                self.flush()
