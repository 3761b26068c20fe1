"""Backpropagation: the exact gradient of the objective, through a whole run or a window of it."""

from collections.abc import Callable
from dataclasses import replace

from stepsmith.arrays import NamedArrays
from stepsmith.estimators.base import Estimate
from stepsmith.runtime import fastest, tf
from stepsmith.tasks.base import Task
from stepsmith.tasks.optimizer import OptimizerTask
from stepsmith.unroll import Carry, Unroll


class Backprop:
    def __init__(self, unroll: Unroll, sample: Callable[[int], Task], device: str = "") -> None:
        self._sample = sample
        self._whole: Callable[..., Estimate] = fastest(
            lambda phi, task: _differentiated(unroll, phi, task, None, unroll.total_steps)[0],
            device,
        )

    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        return self._whole(phi, self._sample(index)), {}


class TruncatedBackprop:
    """The run goes on across windows, but the gradient does not. It is the mean over the windows.

    Horizons are rounded to whole windows, as each length would compile anew.
    """

    def __init__(
        self, unroll: Unroll, window: int, sample: Callable[[int], OptimizerTask], device: str = ""
    ) -> None:
        self._unroll, self._length, self._sample = unroll, window, sample
        self._window: Callable[..., tuple[Estimate, Carry]] = fastest(
            lambda phi, task, carry: _differentiated(
                replace(unroll, total_steps=task.horizon), phi, task, carry, window
            ),
            device,
        )

    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        task = self._sample(index)
        windows = max(1, round(int(task.horizon) / self._length))
        task = task.with_horizon(windows * self._length)
        carry, total = self._unroll.start(phi, task)[1], dict.fromkeys(phi, 0.0)
        for _ in range(windows):
            estimate, carry = self._window(phi, task, carry)
            total = {name: total[name] + estimate.gradients[name] / windows for name in phi}
        return estimate._replace(gradients=total), {}


def _differentiated(
    unroll: Unroll, phi: NamedArrays, task: Task, carry: Carry | None, steps: int
) -> tuple[Estimate, Carry]:
    with tf.GradientTape() as tape:
        tape.watch(phi)
        if carry is None:  # θ₀ may be part of φ, so the start belongs under the tape
            task, carry = unroll.start(phi, task)
        end, _ = unroll.advance(phi, task, carry, steps)
        objective, reported = task.objective(end.params)
    # No `unconnected_gradients`: a tensor of φ that is cut off from the loss must fail loudly.
    return Estimate(objective, tape.gradient(objective, phi), reported), end
