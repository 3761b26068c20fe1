"""What the hand-designed rules share, and small functions that many rules use."""

import math
from abc import abstractmethod
from collections.abc import Sequence

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import Rule, Signal
from stepsmith.spec.base import Schedule


class ClassicRule(Rule):
    """A hand-designed rule: φ is empty, and each tensor is updated on its own."""

    learning_rate: float | None

    @abstractmethod
    def slot_shapes(self, shape: Shape) -> dict[str, Shape]: ...

    @abstractmethod
    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        """u in θ ← θ − lr·u, and the tensor's new slots."""

    def rate(self, xp: Namespace, t: Array) -> Array:
        return self.learning_rate

    def for_tensor(self, index: int) -> "ClassicRule":
        return self

    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        return {
            f"{slot}_{index}": slot_shape
            for index, shape in enumerate(shapes)
            for slot, slot_shape in self.for_tensor(index).slot_shapes(shape).items()
        }

    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]:
        rate = self.rate(xp, signal.step) * signal.scale
        new_params = []
        new_state: NamedArrays = {}
        for index, (theta, g) in enumerate(zip(params, signal.gradients, strict=True)):
            rule = self.for_tensor(index)
            slots = {
                slot: state[f"{slot}_{index}"] for slot in rule.slot_shapes(tuple(theta.shape))
            }
            u, slots = rule.direction(xp, slots, theta, g, signal.step)
            new_params.append(theta - rate * u)
            new_state |= {f"{slot}_{index}": value for slot, value in slots.items()}
        return new_params, new_state


def progress_at(xp: Namespace, t: Array, total_steps: Array) -> Array:
    """The share of the run that is over, in [0, 1). Past the end, that of the last step."""
    return (xp.minimum(t, total_steps) - 1) / total_steps


def schedule_factor(xp: Namespace, schedule: Schedule, t: Array, total_steps: Array) -> Array:
    """`linear` rises over the first twentieth of the run, and then falls to zero."""
    if schedule == "constant":
        return 1.0
    progress = progress_at(xp, t, total_steps)
    if schedule == "cosine":
        return 0.5 + 0.5 * xp.cos(math.pi * progress)
    return xp.minimum(20 * t / total_steps, 1.0) * (1 - progress)


def rms(xp: Namespace, x: Array) -> Array:
    return safe_sqrt(xp, xp.mean(x * x))


def safe_sqrt(xp: Namespace, x: Array) -> Array:
    """√x, with a zero derivative at 0, where the true one would put NaN in a meta-gradient."""
    return xp.sqrt(xp.maximum(x, 1e-36))
