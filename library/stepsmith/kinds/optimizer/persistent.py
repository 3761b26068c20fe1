"""Persistent evolution strategies (Vicol, Metz and Sohl-Dickstein, 2021).

A pair of runs lasts over many outer steps, with new noise ε in each window. What a window adds to
the objective is credited to ξ, the sum of all the noise so far:

    ∇ ≈ ξ · (ΔL⁺ − ΔL⁻) / 2σ

The ΔL of a run add up to its final objective, so its estimates add up to that one's gradient.
"""

from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.runtime import tf
from stepsmith.core.unroll import Carry
from stepsmith.kinds.optimizer.evolution import Antithetic
from stepsmith.kinds.optimizer.workloads.task import OptimizerTask
from stepsmith.spec.estimators import PersistentEvolutionSpec
from stepsmith.training.estimator import Estimate

_TASK = "task"


class _Pair(NamedTuple):
    carries: list[Carry]
    xi: NamedArrays
    half_gap: Array
    """(L⁺ − L⁻) / 2 after the window before. It is clipped here, so its changes still add up."""


class PersistentEvolution(Antithetic[PersistentEvolutionSpec]):
    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        task_index = memory.get(_TASK, np.array(index))
        task = self.sample(task_index.item())
        before, (noise, pair) = self._recalled(phi, task, memory), self._pair(phi, index)
        left = int(task.horizon) - int(before.carries[0].steps_taken)
        carries = [
            self.stepper.advance(each, task, carry, min(left, self.settings.truncation))
            for each, carry in zip(pair, before.carries, strict=True)
        ]
        losses, half_gap = self._scored(task, [carry.params for carry in carries])
        xi = {name: before.xi[name] + noise[name] for name in noise}
        estimate = self._estimate(losses, half_gap - float(before.half_gap), xi)
        if left <= self.settings.truncation:
            return estimate, {}
        arrays = tf.nest.flatten(_Pair(carries, xi, half_gap))
        return estimate, {_TASK: task_index} | {str(n): np.asarray(x) for n, x in enumerate(arrays)}

    def _recalled(self, phi: NamedArrays, task: OptimizerTask, memory: NamedArrays) -> _Pair:
        zeros = {name: np.zeros_like(value) for name, value in phi.items()}
        fresh = _Pair([self.stepper.first_carry(task)] * 2, zeros, 0.0)
        if not memory:
            return fresh
        pair: _Pair = tf.nest.pack_sequence_as(
            fresh, [memory[str(n)] for n in range(len(memory) - 1)]
        )
        return pair._replace(carries=tf.nest.map_structure(tf.constant, pair.carries))
