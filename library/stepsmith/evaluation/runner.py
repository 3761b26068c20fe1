"""Run a rule on many tasks and score it, with no meta-gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.arrays import Array, NamedArrays
from stepsmith.data.facts import Part
from stepsmith.parallel import on_all_cores
from stepsmith.runtime import compiled, tf
from stepsmith.series import Metric
from stepsmith.tasks.adaptation import START, AdaptationFamily, AdaptationTask
from stepsmith.unroll import Carry, Unroll

Table: TypeAlias = dict[str, NDArray[Any]]
"""Named columns with one row for each task."""

Merit: TypeAlias = tuple[float, float]
"""Greater is better: the metric, and then the loss to break ties."""

_KEPT_BYTES = 512 * 2**20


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


@dataclass
class Starts:
    """A family's tasks, each with its θ₀."""

    family: AdaptationFamily
    phi_for: Callable[[Part, int], NamedArrays] = lambda part, index: {}
    _start: Callable[[NamedArrays, AdaptationTask], tuple[list[Array], Any]] = field(
        default_factory=lambda: compiled(lambda phi, task: task.start(phi))
    )
    _room: int = 0
    _kept: dict[tuple[Part, int], tuple[AdaptationTask, list[Array]]] = field(default_factory=dict)

    def of(self, phi: NamedArrays, keep: bool = False) -> "Starts":
        """Frozen layers are most of the work, so `keep` saves theirs for the next rule."""
        return replace(self, phi_for=lambda *_: phi, _room=keep * _KEPT_BYTES, _kept={})

    def get(self, part: Part, index: int) -> tuple[AdaptationTask, list[Array]]:
        if kept := self._kept.get((part, index)):
            return kept
        task = self.family.sample(part, index)
        params, arrays = self._start(self.phi_for(part, index), task)
        begun = task.prepared(arrays), params
        if self._room > 0:
            self._kept[part, index] = begun
            tensors = filter(tf.is_tensor, tf.nest.flatten([params, arrays]))
            self._room -= sum(each.shape.num_elements() * each.dtype.size for each in tensors)
        return begun


class Runner:
    def __init__(self, unroll: Unroll, device: str, on_progress: Callable[[], None]) -> None:
        self._unroll, self._device, self._on_progress = unroll, device, on_progress
        self._stage = compiled(self._advance_and_score)
        self._first_carry = compiled(unroll.first_carry)

    def run(
        self, starts: Starts, phi: NamedArrays, part: Part, tasks: range, stops: Sequence[int]
    ) -> list[Runs]:
        """Run these tasks of a part, scoring after each number of steps in `stops`."""
        # The start has been taken already, and each tensor passed to a graph costs time.
        rule_phi = {name: value for name, value in phi.items() if not name.startswith(START)}

        def one(index: int) -> list[tuple[NamedArrays, NamedArrays]]:
            self._on_progress()
            return self._run_task(rule_phi, *starts.get(part, index), stops)

        rows = on_all_cores(one, tasks, self._device)
        return [
            Runs(stop, *(_table(column) for column in zip(*stage, strict=True)))
            for stop, stage in zip(stops, zip(*rows, strict=True), strict=True)
        ]

    def _run_task(
        self, phi: NamedArrays, task: AdaptationTask, params: list[Array], stops: Sequence[int]
    ) -> list[tuple[NamedArrays, NamedArrays]]:
        carry, taken, stages = self._first_carry(params), 0, []
        curves: NamedArrays = {}
        for stop in stops:
            carry, scores, more = self._stage(phi, task, carry, np.array(stop - taken, np.int32))
            curves = {name: np.concatenate([curves.get(name, []), more[name]]) for name in more}
            stages.append((scores, curves))
            taken = stop
        return stages

    def _advance_and_score(
        self, phi: NamedArrays, task: AdaptationTask, carry: Carry, steps: Array
    ) -> tuple[Carry, NamedArrays, NamedArrays]:
        carry, curves = self._unroll.advance(phi, task, carry, steps)
        return carry, task.score(carry.params), curves


def _table(rows: Sequence[NamedArrays]) -> Table:
    return {name: np.array([np.asarray(row[name]) for row in rows], np.float64) for name in rows[0]}
