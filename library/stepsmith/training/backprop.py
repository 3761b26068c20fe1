"""Backpropagation: the exact gradient of the objective, through a whole run or a window of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.phi import trainable
from stepsmith.core.runtime import fastest, tf
from stepsmith.core.task import Task
from stepsmith.core.unroll import Carry, Unroll
from stepsmith.training.estimator import Estimate


class Backprop:
    def __init__(self, unroll: Unroll, sample: Callable[[int], Task], device: str = "") -> None:
        self._sample = sample
        one = replace(unroll, is_vectorised=False)

        def whole(phi: NamedArrays, tasks: Task) -> Estimate:
            # The tape lies within the vectorising. Around it, XLA would compile for each batch.
            estimate = unroll.each(
                lambda task: differentiated(one, phi, task, None, one.total_steps)[0], tasks
            )
            mean = partial(tf.reduce_mean, axis=0)
            return tf.nest.map_structure(mean, estimate) if unroll.is_vectorised else estimate

        self._whole = fastest(whole, device, has_fixed_shapes=unroll.is_vectorised)

    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        return self._whole(phi, self._sample(index)), {}


def differentiated(
    unroll: Unroll, phi: NamedArrays, task: Task, carry: Carry | None, steps: int
) -> tuple[Estimate, Carry]:
    phi = trainable(phi)
    with tf.GradientTape() as tape:
        tape.watch(phi)
        if carry is None:  # θ₀ may be part of φ, so the start belongs under the tape
            task, carry = unroll.start(phi, task)
        end, _ = unroll.advance(phi, task, carry, steps)
        objective, reported = task.objective(end.params)
    # No `unconnected_gradients`: a tensor of φ that is cut off from the loss must fail loudly.
    return Estimate(objective, tape.gradient(objective, phi), reported), end
