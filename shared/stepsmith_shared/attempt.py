"""What an attempt writes while it trains. Every transaction starts with the fence."""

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
    _checkpoint_step: int = 0

    def start_from(self, step: int, checkpoint_path: str | None) -> None:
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
        self._checkpoint_step = step

    def append_points(
        self, rows: Sequence[metrics.StepPoints], steps_per_second: float | None = None
    ) -> None:
        def write() -> None:
            with self.database.write() as connection:
                fence(connection, self.job, step=rows[-1][0], steps_per_second=steps_per_second)
                metrics.append_points(connection, self.job.id, rows)

        through_outages(write)

    def save(
        self, step: int, checkpoint: bytes, weights: bytes, merit: float | None = None
    ) -> None:
        """Files go to this attempt's own paths, and the job points at them once they are whole."""
        files = {
            self._path("checkpoint", checkpoint): checkpoint,
            self._path("weights", weights): weights,
        }
        checkpoint_path, weights_path = files
        through_outages(self._check_fence)  # a worker that wakes too late should write no file
        for path in files.keys() - _files_of(self.job):
            self.storage.write(path, files[path])
        values = _checkpoint_columns(
            list(dict.fromkeys([checkpoint_path, *self.job.checkpoint_paths]))
        )
        progress = {"crashes": 0} if step > self._checkpoint_step else {}
        scored = {"weights_path": weights_path, "merit": merit}

        def write() -> Job:
            with self.database.write() as connection:
                return fence(connection, self.job, **scored, **values, **progress)

        # If this fails the files stay, to be cleaned up: a commit may have landed unanswered.
        self._adopt(through_outages(write))
        self._checkpoint_step = step

    def _adopt(self, job: Job) -> None:
        before, self.job = self.job, job
        self._let_go(_files_of(before) - _files_of(job))

    def _let_go(self, paths: set[str]) -> None:
        with suppress(StorageError):  # they only take space, and are cleaned up later
            self.storage.remove(paths)

    def _check_fence(self) -> None:
        with self.database.write() as connection:
            fence(connection, self.job)

    def _path(self, kind: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()[:16]
        return f"{attempt_folder(self.job.id, self.job.attempt)}/{kind}-{digest}.safetensors"


def _checkpoint_columns(newest_first: Sequence[str]) -> dict[str, str | None]:
    newest, previous, *_ = [*newest_first, None, None]
    return {"checkpoint_path": newest, "previous_checkpoint_path": previous}


def _files_of(job: Job) -> set[str]:
    return {path for path in (*job.checkpoint_paths, job.weights_path) if path}
