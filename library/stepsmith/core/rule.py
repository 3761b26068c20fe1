"""What an update rule is: (φ, state, parameters, signal) → (parameters, state)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape

RATE_PER_STEP = 5.0
"""Adam's steps are about a fifth of its rate. With this, AdamW's usual weight decays carry over."""


class TensorOptions(NamedTuple):
    """What the user of a Keras or PyTorch optimizer set for one tensor."""

    rate: float = 1.0
    weight_decay: float = 0.0


class Signal(NamedTuple):
    """What a rule reads at one step."""

    gradients: Sequence[Array]
    step: Array
    """t, counted from 1, in the parameters' dtype."""
    total_steps: Array = None
    """The length of the run, where it is known."""
    loss: Array | None = None
    """Keras gives an optimizer no loss."""
    scale: Array = 1.0
    """Multiplies an optimizer's step: this is where schedules and outside rates enter."""
    options: Sequence[TensorOptions] = ()
    """For each tensor, or none. Only a rule that works in place reads this and the next field."""
    has_newcomers: Array | None = None
    """Whether any tensor's state is still zero. Given, it spares a rule from asking a GPU."""


class Rule(ABC):
    """Pure functions only. φ and the state are flat dictionaries, and all state starts at zero."""

    needs_total_steps = False
    largest_sound_weight = 1e4
    """A larger φ has saturated its gates. Its loss can stay finite, but it will learn no more."""
    works_in_place = False
    """Whether the namespace may overwrite its parameters and state.

    Nothing can then be read off a step afterwards, so the rule applies `Signal.options` itself. It
    also treats a matrix and its transpose alike, so that no framework's tensor needs a copy.
    """

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        return {}

    @abstractmethod
    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]: ...

    @abstractmethod
    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]: ...

    def update_each(
        self,
        xp: Namespace,
        phi: NamedArrays,
        states: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], list[NamedArrays]]:
        """`update`, with a state for each tensor, as Keras and PyTorch keep them."""
        updates = [
            self.update(xp, phi, state, [theta], signal._replace(gradients=[g]))
            for state, theta, g in zip(states, params, signal.gradients, strict=True)
        ]
        return [theta for (theta,), _ in updates], [state for _, state in updates]

    def initial_state(self, xp: Namespace, params: Sequence[Array]) -> NamedArrays:
        shapes = self.state_shapes([tuple(theta.shape) for theta in params])
        return {name: xp.zeros(shape, params[0].dtype) for name, shape in shapes.items()}

    def readings(self, xp: Namespace, state: NamedArrays, params: Sequence[Array]) -> NamedArrays:
        """Scalars that show what the rule just did, for the curves of a result."""
        return {}
