"""What a task and a family of tasks are, and the parts that both kinds use."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from stepsmith.arrays import Array, NamedArrays, Shape
from stepsmith.data.dataset import Dataset
from stepsmith.data.facts import Part
from stepsmith.runtime import tf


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
    datasets: Sequence[Dataset]
    objective_is_log: bool
    """Whether the objective is the logarithm of the loss that is reported."""
    shapes: Sequence[Shape]
    """θ's tensors, where a rule's φ must fit them."""

    def sample(self, part: Part, index: int) -> Task:
        """The same arguments always give the same task."""

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        """The `start/…` entries of φ, if it has any."""


class Examples(NamedTuple):
    images: Array
    labels: Array

    def batch(self, batches: Array | None, step: Array) -> "Examples":
        if batches is None:
            return self
        return Examples(*(tf.gather(array, batches[step]) for array in self))


def draw_batches(
    rng: np.random.Generator, examples: int, batch_size: int | None, steps: int
) -> NDArray[Any] | None:
    """[steps, batch size] indices, through one shuffle after another; None for full batches."""
    if batch_size is None or batch_size >= examples:
        return None
    shuffles = [rng.permutation(examples) for _ in range(steps * batch_size // examples + 1)]
    return (
        np.concatenate(shuffles)[: steps * batch_size].reshape(steps, batch_size).astype(np.int32)
    )


def cross_entropy(logits: Array, labels: Array) -> Array:
    # Spelt out, because the fused kernel has no second derivative under every device and compiler.
    targets = tf.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    return -tf.reduce_mean(tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1))


def are_right(logits: Array, labels: Array) -> Array:
    """A prediction that is not finite is wrong."""
    is_finite = tf.reduce_all(tf.math.is_finite(logits), -1)
    return (tf.argmax(logits, -1, labels.dtype) == labels) & is_finite
