"""Run a rule on many tasks and score it, with no meta-gradient."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import joblib
import numpy as np
from numpy.typing import NDArray

from stepsmith.arrays import Array, NamedArrays
from stepsmith.data.catalog import Part
from stepsmith.runtime import compiled, tf
from stepsmith.tasks.base import Metric, Task, TaskFamily
from stepsmith.unroll import Carry, Unroll

Table: TypeAlias = dict[str, NDArray[Any]]
"""Named columns with one row for each task."""

Merit: TypeAlias = tuple[float, float]
"""Greater is better: the metric, and then the loss to break ties."""

_MAX_THREADS = 8


class Runs(NamedTuple):
    """What a number of inner steps achieved on each task."""

    steps: int
    scores: Table
    curves: Table

    def merit(self, metric: Metric) -> Merit:
        score, loss = self.scores[metric.score].mean(), self.scores["loss"].mean()
        if not np.isfinite(score) or not np.isfinite(loss):
            return -np.inf, -np.inf
        return float(score if metric.higher_is_better else -score), float(-loss)


class Runner:
    def __init__(
        self, unroll: Unroll, family: TaskFamily, device: str, on_progress: Callable[[], None]
    ) -> None:
        self._unroll, self._family = unroll, family
        self._device, self._on_progress = device, on_progress
        self._start = compiled(unroll.start)
        self._stage = compiled(self._advance_and_score)

    def run(
        self, phi_for: Callable[[int], NamedArrays], part: Part, tasks: range, stops: Sequence[int]
    ) -> list[Runs]:
        """Run these tasks of a part, scoring after each number of steps in `stops`."""

        def one(index: int) -> list[tuple[NamedArrays, NamedArrays]]:
            self._on_progress()
            with tf.device(self._device):
                return self._run_task(phi_for(index), self._family.sample(part, index), stops)

        # Small tasks use one core each, so several run at once. The first ones compile, alone.
        alone = len(self._family.datasets)
        rows = [one(index) for index in tasks[:alone]]
        with ThreadPoolExecutor(min(joblib.cpu_count(), _MAX_THREADS)) as pool:
            rows += pool.map(one, tasks[alone:])
        return [
            Runs(stop, *(_table(column) for column in zip(*stage, strict=True)))
            for stop, stage in zip(stops, zip(*rows, strict=True), strict=True)
        ]

    def _run_task(
        self, phi: NamedArrays, task: Task, stops: Sequence[int]
    ) -> list[tuple[NamedArrays, NamedArrays]]:
        carry, taken, stages = self._start(phi, task), 0, []
        curves: NamedArrays = {}
        for stop in stops:
            carry, scores, more = self._stage(phi, task, carry, np.array(stop - taken, np.int32))
            curves = {name: np.concatenate([curves.get(name, []), more[name]]) for name in more}
            stages.append((scores, curves))
            taken = stop
        return stages

    def _advance_and_score(
        self, phi: NamedArrays, task: Task, carry: Carry, steps: Array
    ) -> tuple[Carry, NamedArrays, NamedArrays]:
        carry, curves = self._unroll.advance(phi, task, carry, steps)
        return carry, task.score(carry.params), curves


def _table(rows: Sequence[NamedArrays]) -> Table:
    return {name: np.array([np.asarray(row[name]) for row in rows], np.float64) for name in rows[0]}
