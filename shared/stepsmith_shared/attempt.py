"""What an attempt writes while it trains. Every transaction starts with the fence."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from stepsmith_shared import metrics
from stepsmith_shared.database import Database, through_outages
from stepsmith_shared.errors import LeaseLostError
from stepsmith_shared.jobs import Job
from stepsmith_shared.storage import Storage, job_folder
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

    def append_points(self, rows: Sequence[metrics.StepPoints]) -> None:
        def write() -> None:
            with self.database.write() as connection:
                fence(connection, self.job, step=rows[-1][0])
                metrics.append_points(connection, self.job.id, rows)

        through_outages(write)

    def save(self, step: int, checkpoint: bytes, weights: bytes) -> None:
        """Files go to this attempt's own paths, and the job points at them once they are whole."""
        files = {
            self._path("checkpoint", checkpoint): checkpoint,
            self._path("weights", weights): weights,
        }
        checkpoint_path, weights_path = files
        new_files = files.keys() - _files_of(self.job)
        for path in new_files:
            self.storage.write(path, files[path])
        values = _checkpoint_columns(
            list(dict.fromkeys([checkpoint_path, *self.job.checkpoint_paths]))
        )
        progress = {"crashes": 0} if step > self._checkpoint_step else {}

        def write() -> Job:
            with self.database.write() as connection:
                return fence(connection, self.job, weights_path=weights_path, **values, **progress)

        try:
            self._adopt(through_outages(write))
        except LeaseLostError:
            self.storage.remove(new_files)
            raise
        self._checkpoint_step = step

    def _adopt(self, job: Job) -> None:
        before, self.job = self.job, job
        self.storage.remove(_files_of(before) - _files_of(job))

    def _path(self, kind: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()[:16]
        return f"{job_folder(self.job.id)}/{self.job.attempt}/{kind}-{digest}.safetensors"


def _checkpoint_columns(newest_first: Sequence[str]) -> dict[str, str | None]:
    newest, previous, *_ = [*newest_first, None, None]
    return {"checkpoint_path": newest, "previous_checkpoint_path": previous}


def _files_of(job: Job) -> set[str]:
    return {path for path in (*job.checkpoint_paths, job.weights_path) if path}
