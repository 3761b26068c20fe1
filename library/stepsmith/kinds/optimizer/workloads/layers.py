"""Layers that take their tensors from a list, in the order of use."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array, Shape
from stepsmith.core.normalisation import layer_norm
from stepsmith.core.runtime import tf, xp
from stepsmith.kinds.optimizer.spec import Initialisation

_NORM_EPSILON = 1e-5


class Initial(NamedTuple):
    """A tensor starts normally distributed."""

    shape: Shape
    mean: float
    deviation: float
    is_table: bool = False

    def drawn(self, rng: np.random.Generator) -> NDArray[Any]:
        return rng.normal(self.mean, self.deviation, self.shape).astype(np.float32)


class Style(NamedTuple):
    """What differs between people's models of one kind and size."""

    activation: Literal["relu", "silu", "tanh"]
    norm: Literal["none", "layer", "batch"]
    start: Initialisation
    residual: bool


@dataclass
class Layers:
    style: Style
    take: Callable[[Initial], Array]

    def kernel(self, inputs: int, outputs: int, window: Shape = ()) -> Array:
        fan_in, fan_out = inputs * math.prod(window), outputs * math.prod(window)
        variances = {"keras": 2 / (fan_in + fan_out), "pytorch": 1 / (3 * fan_in), "he": 2 / fan_in}
        deviation = math.sqrt(variances[self.style.start])
        return self.take(Initial((*window, inputs, outputs), 0, deviation))

    def constant(self, size: int, value: float = 0) -> Array:
        return self.take(Initial((size,), value, 0))

    def table(self, rows: int, width: int) -> Array:
        deviation = {"keras": 0.03, "pytorch": 1.0, "he": width**-0.5}[self.style.start]
        return self.take(Initial((rows, width), 0, deviation, is_table=True))

    def dense(self, x: Array, units: int) -> Array:
        return x @ self.kernel(x.shape[-1], units) + self.constant(units)

    def convolution(self, x: Array, filters: int, stride: int) -> Array:
        """3×3, as one matrix product: XLA's own convolution is slow on a CPU."""
        kernel, side = self.kernel(x.shape[-1], filters, (3, 3)), x.shape[1]
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        shifts = [
            padded[:, i : i + side : stride, j : j + side : stride]
            for i in range(3)
            for j in range(3)
        ]
        patches = tf.concat(shifts, -1)
        y = tf.reshape(patches, [-1, patches.shape[-1]]) @ tf.reshape(kernel, [-1, filters])
        return tf.reshape(y + self.constant(filters), [*patches.shape[:3], filters])

    def norm(self, x: Array, kind: str) -> Array:
        if kind == "none":
            return x
        axes = [-1] if kind == "layer" else list(range(x.shape.rank - 1))
        gain, offset = self.constant(x.shape[-1], 1), self.constant(x.shape[-1])
        return layer_norm(xp, x, axes, gain, offset, _NORM_EPSILON)

    def activated(self, x: Array) -> Array:
        return (
            x * tf.sigmoid(x)
            if self.style.activation == "silu"
            else _PLAIN[self.style.activation](x)
        )

    def block(self, x: Array, linear: Array) -> Array:
        """What follows a linear map of x."""
        y = self.activated(self.norm(linear, self.style.norm))
        return x + y if self.style.residual and x.shape == y.shape else y

    def hidden(self, x: Array, widths: list[int]) -> Array:
        for width in widths:
            x = self.block(x, self.dense(x, width))
        return x


_PLAIN = {"relu": tf.nn.relu, "tanh": tf.tanh}
