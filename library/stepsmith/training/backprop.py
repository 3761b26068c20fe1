"""The backpropagation estimator: the exact gradient of the objective, window by window."""

from typing import NamedTuple

from stepsmith.arrays import Array, NamedArrays
from stepsmith.runtime import compiled, tf
from stepsmith.tasks.base import Task
from stepsmith.unroll import Carry, Unroll


class Estimate(NamedTuple):
    objective: Array
    gradients: NamedArrays
    reported: NamedArrays


class Backprop:
    """With a truncation, the run goes on across windows but the gradient does not."""

    def __init__(self, unroll: Unroll, truncation: int | None) -> None:
        self._unroll = unroll
        total = unroll.total_steps
        length = truncation or max(total, 1)
        self._windows = [min(length, total - taken) for taken in range(0, total, length)] or [0]
        self._window = compiled(self._differentiate_window)
        self._start = compiled(self._first_carry)

    def estimate(self, phi: NamedArrays, task: Task) -> Estimate:
        if len(self._windows) == 1:
            # θ₀ may be part of φ, so the start belongs under the tape.
            return self._window(phi, task, None, self._windows[0], None)[0]
        start = self._start(phi, task)
        total = Estimate(tf.zeros((), start.params[0].dtype), _zeros_like(phi), {})
        carry: Carry | None = start
        for steps in self._windows:
            total, carry = self._window(phi, task, carry, steps, total)
        return total

    def _first_carry(self, phi: NamedArrays, task: Task) -> Carry:
        return self._unroll.start(phi, task)[1]

    def _differentiate_window(
        self, phi: NamedArrays, task: Task, carry: Carry | None, steps: int, total: Estimate | None
    ) -> tuple[Estimate, Carry | None]:
        with tf.GradientTape() as tape:
            tape.watch(phi)
            if carry is None:
                task, carry = self._unroll.start(phi, task)
            end, curves = self._unroll.advance(phi, task, carry, steps)
            objective, reported = task.objective(end.params, curves["loss"], end.steps_taken)
            if total is not None:
                objective *= steps / self._unroll.total_steps
        # No `unconnected_gradients`: a tensor of φ that is cut off from the loss must fail loudly.
        gradients = tape.gradient(objective, phi)
        if total is None:
            return Estimate(objective, gradients, reported), None
        gradients = tf.nest.map_structure(tf.add, total.gradients, gradients)
        return Estimate(total.objective + objective, gradients, reported), end


def _zeros_like(phi: NamedArrays) -> NamedArrays:
    return {name: tf.zeros_like(value) for name, value in phi.items()}
