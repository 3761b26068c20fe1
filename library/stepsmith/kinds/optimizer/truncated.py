"""Backpropagation through a long run, one window at a time."""

from collections.abc import Callable
from dataclasses import replace

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.runtime import fastest
from stepsmith.core.unroll import Carry, Unroll
from stepsmith.kinds.optimizer.workloads.task import OptimizerTask
from stepsmith.training.backprop import differentiated
from stepsmith.training.estimator import Estimate


class TruncatedBackprop:
    """The run goes on across windows, but the gradient does not. It is the mean over the windows.

    Horizons are rounded to whole windows, as each length would compile anew.
    """

    def __init__(
        self, unroll: Unroll, window: int, sample: Callable[[int], OptimizerTask], device: str = ""
    ) -> None:
        self._unroll, self._length, self._sample = unroll, window, sample
        self._window: Callable[..., tuple[Estimate, Carry]] = fastest(
            lambda phi, task, carry: differentiated(
                replace(unroll, total_steps=task.horizon, tells_length=task.tells_length),
                phi,
                task,
                carry,
                window,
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
