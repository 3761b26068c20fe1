"""How a run reports to whoever started it."""

from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.weights import Weights


class Stopped(Exception):  # noqa: N818
    """The observer asked the run to stop. Nothing is lost: the last whole step is checkpointed."""


class Observer:
    def on_features(self, done: float, seconds_left: float | None) -> None:
        """Called while a backbone's features are computed, from any thread. `done` ends at 1."""

    def on_points(self, step: int, points: dict[str, float]) -> None:
        """Called once for each outer step, with all of its points, validation included."""

    def on_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        """Called after the points of `state.step`, and every few seconds of the evaluation."""

    def on_evaluation(self, done: float, seconds_left: float | None) -> None:
        """Called as the evaluation goes on. `done` runs from 0 to 1."""

    def keep_going(self) -> bool:
        """Asked before every step and every scored task, from any thread."""
        return True
