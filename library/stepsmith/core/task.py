"""What a task and a family of tasks are."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Shape
from stepsmith.core.parts import Part


class Task(Protocol):
    """One problem. Tasks are named tuples of arrays, so that compiled functions can take them."""

    def start(self, phi: NamedArrays) -> tuple[list[Array], Any]:
        """θ₀, and the arrays that `prepared` takes: work that no inner step needs to repeat."""

    def prepared(self, arrays: Any) -> Self:
        """The task that the methods below are called on."""

    def readings(self, params: Sequence[Array]) -> NamedArrays:
        """Scalars for a result's curves, after each step."""

    def loss(self, params: Sequence[Array], step: Array) -> Array:
        """The loss on the training batch of this step, counted from 0."""

    def objective(self, params: Sequence[Array]) -> tuple[Array, NamedArrays]:
        """What meta-training lowers, and scalars to report beside it."""


class TaskFamily(Protocol):
    objective_is_log: bool
    """Whether the objective is the logarithm of the loss that is reported."""
    shapes: Sequence[Shape]
    """θ's tensors, where a rule's φ must fit them."""

    def sample(self, part: Part, index: int) -> Task:
        """The same arguments always give the same task."""

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        """The `start/…` entries of φ, if it has any."""
