"""Backpropagation: the exact gradient of the objective, through a whole run or a window of it."""

from collections.abc import Callable

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.runtime import fastest, tf
from stepsmith.core.task import Task
from stepsmith.core.unroll import Carry, Unroll
from stepsmith.training.estimator import Estimate


class Backprop:
    def __init__(self, unroll: Unroll, sample: Callable[[int], Task], device: str = "") -> None:
        self._sample = sample
        self._whole: Callable[..., Estimate] = fastest(
            lambda phi, task: differentiated(unroll, phi, task, None, unroll.total_steps)[0],
            device,
            has_fixed_shapes=unroll.is_vectorised,
        )

    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        return self._whole(phi, self._sample(index)), {}


def differentiated(
    unroll: Unroll, phi: NamedArrays, task: Task, carry: Carry | None, steps: int
) -> tuple[Estimate, Carry]:
    with tf.GradientTape() as tape:
        tape.watch(phi)
        if carry is None:  # θ₀ may be part of φ, so the start belongs under the tape
            task, carry = unroll.start(phi, task)
        end, _ = unroll.advance(phi, task, carry, steps)
        objective, reported = unroll.objective(task, end.params)
    # No `unconnected_gradients`: a tensor of φ that is cut off from the loss must fail loudly.
    return Estimate(objective, tape.gradient(objective, phi), reported), end
