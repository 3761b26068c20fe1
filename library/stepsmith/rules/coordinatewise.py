"""Parts of the rules that run one small network on every coordinate.

All N coordinates form one row, and features are stacked as [features, N]: each feature is then
contiguous in memory, which is what makes the elementwise work fast.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stepsmith.core.arrays import Array, Namespace, Shape

_ALIGNMENT = 16  # TensorFlow splits off rows without copying only if each starts on 64 bytes


def row_length(shapes: Sequence[Shape]) -> int:
    return _ALIGNMENT * math.ceil(sum(map(math.prod, shapes)) / _ALIGNMENT)


def to_row(xp: Namespace, tensors: Sequence[Array]) -> Array:
    """[1, N], padded with zeros."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    padding = xp.zeros((1, row_length(shapes) - sum(map(math.prod, shapes))), tensors[0].dtype)
    return xp.concatenate([*(xp.reshape(tensor, (1, -1)) for tensor in tensors), padding], 1)


def from_row(xp: Namespace, row: Array, like: Sequence[Array]) -> list[Array]:
    shapes = [tuple(tensor.shape) for tensor in like]
    *pieces, _padding = xp.split(row, list(accumulate(map(math.prod, shapes))), 1)
    return [xp.reshape(piece, shape) for piece, shape in zip(pieces, shapes, strict=True)]


def log_and_sign(xp: Namespace, x: Array) -> list[Array]:
    """Magnitude and sign on one scale, for values that span many orders of magnitude."""
    return [xp.log(xp.maximum(xp.abs(x), math.exp(-10))) / 10, xp.clip(x * math.exp(10), -1.0, 1.0)]


def lstm_weights(rng: np.random.Generator, inputs: int, hidden: int) -> tuple[Array, Array]:
    """Kernel [4·hidden, inputs + hidden] and bias [4·hidden, 1]; rows are gates i, f, o, then g."""
    bound = 1 / math.sqrt(hidden)
    kernel = rng.uniform(-bound, bound, (4 * hidden, inputs + hidden))
    bias = np.repeat([0.0, 1.0, 0.0, 0.0], hidden)[:, None]  # start by remembering
    return kernel, bias


def lstm_step(
    xp: Namespace, kernel: Array, bias: Array, inputs: Sequence[Array], h: Array, c: Array
) -> tuple[Array, Array]:
    """One step of an ordinary LSTM. `inputs` stack to [inputs, N]; h and c are [hidden, N]."""
    hidden, coordinates = h.shape
    # The bias rides in the product, which saves a pass over the largest array in each direction.
    rows = xp.concatenate([*inputs, h, xp.ones((1, coordinates), h.dtype)], 0)
    z = xp.matmul(xp.concatenate([kernel, bias], 1), rows)
    i, f, o, g = xp.split(z, [hidden, 2 * hidden, 3 * hidden], 0)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    return xp.sigmoid(o) * xp.tanh(c), c
