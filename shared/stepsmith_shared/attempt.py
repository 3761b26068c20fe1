"""What an attempt writes while it trains and evaluates. Every transaction starts with the fence."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from stepsmith_shared import metrics
from stepsmith_shared.database import Database, through_outages
from stepsmith_shared.errors import StorageError
from stepsmith_shared.jobs import Job
from stepsmith_shared.storage.base import Storage
from stepsmith_shared.storage.layout import attempt_folder
from stepsmith_shared.transitions import fence


@dataclass
class Attempt:
    database: Database
    storage: Storage
    job: Job
    _reached: tuple[int, int] = (0, 0)
    """Of the last checkpoint: its step, and the work items of the evaluation that it holds."""

    def start_from(self, step: int, checkpoint_path: str | None, evaluated: int = 0) -> None:
        """Make the job's record agree with the checkpoint that was loaded."""
        # Checkpoints newer than the loaded one were unreadable, and must not count as the fallback.
        known = self.job.checkpoint_paths
        kept = known[known.index(checkpoint_path) :] if checkpoint_path else []

        def write() -> Job:
            with self.database.write() as connection:
                job = fence(connection, self.job, step=step, **_checkpoint_columns(kept))
                metrics.rewind(connection, job.id, job.attempt, step)
                return job

        self._adopt(through_outages(write))
        self._reached = step, evaluated

    def append_points(
        self, rows: Sequence[metrics.StepPoints], steps_per_second: float | None = None
    ) -> None:
        training = {"phase": "training", "steps_per_second": steps_per_second}

        def write() -> Job:
            with self.database.write() as connection:
                job = fence(
                    connection, self.job, step=rows[-1][0], evaluation_progress=None, **training
                )
                metrics.append_points(connection, job.id, rows)
                return job

        self._adopt(through_outages(write))

    def report_features(self, done: float, seconds_left: float | None) -> None:
        """They are saved as they are computed, so a job that has more of them has got further."""
        before, goes_on = self.job.features_progress, done < 1
        self._record(
            phase="computing_features" if goes_on else "starting",
            features_progress=done,
            phase_seconds_left=seconds_left if goes_on else None,
            **({"crashes": 0} if before is not None and done > before else {}),
        )

    def report_evaluation(self, done: float, seconds_left: float | None) -> None:
        """A new attempt counts from 0 again as it skips finished work, which is not shown."""
        self._record(
            phase="evaluating",
            evaluation_progress=max(done, self.job.evaluation_progress or 0.0),
            phase_seconds_left=seconds_left,
            steps_per_second=None,
        )

    def save(
        self,
        step: int,
        checkpoint: bytes,
        weights: bytes,
        merit: float | None = None,
        *,
        weights_step: int | None = None,
        evaluated: int = 0,
    ) -> None:
        """Files go to this attempt's own paths, and the job points at them once they are whole."""
        files = {
            self._path("checkpoint", checkpoint): checkpoint,
            self._path("weights", weights): weights,
        }
        checkpoint_path, weights_path = files
        self._record()  # only the fence, as a worker that wakes too late should write no file
        for path in files.keys() - _files_of(self.job):
            self.storage.write(path, files[path])
        values = _checkpoint_columns(
            list(dict.fromkeys([checkpoint_path, *self.job.checkpoint_paths]))
        )
        progress = {"crashes": 0} if (step, evaluated) > self._reached else {}
        scored = {"weights_path": weights_path, "weights_step": weights_step, "merit": merit}
        # If this fails the files stay, to be cleaned up: a commit may have landed unanswered.
        self._record(**scored, **values, **progress)
        self._reached = step, evaluated

    def _record(self, **values: object) -> None:
        def write() -> Job:
            with self.database.write() as connection:
                return fence(connection, self.job, **values)

        self._adopt(through_outages(write))

    def _adopt(self, job: Job) -> None:
        before, self.job = self.job, job
        self._let_go(_files_of(before) - _files_of(job))

    def _let_go(self, paths: set[str]) -> None:
        if not paths:
            return
        with suppress(StorageError):  # they only take space, and are cleaned up later
            self.storage.remove(paths)

    def _path(self, kind: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()[:16]
        return f"{attempt_folder(self.job.id, self.job.attempt)}/{kind}-{digest}.safetensors"


def _checkpoint_columns(newest_first: Sequence[str]) -> dict[str, str | None]:
    newest, previous, *_ = [*newest_first, None, None]
    return {"checkpoint_path": newest, "previous_checkpoint_path": previous}


def _files_of(job: Job) -> set[str]:
    return {path for path in (*job.checkpoint_paths, job.weights_path) if path}
