"""The built-in families of networks, as pure functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array, Shape
from stepsmith.core.losses import cross_entropy
from stepsmith.core.runtime import tf
from stepsmith.kinds.optimizer.spec import NetworkKind
from stepsmith.kinds.optimizer.workloads.base import Model, Pairs
from stepsmith.kinds.optimizer.workloads.layers import Initial, Layers, Style

_HEAD_SIZE = 8
_CATEGORY_WIDTH = 4


@dataclass(frozen=True)
class BuiltInNetwork(Model):
    kind: NetworkKind
    width: int
    depth: int
    style: Style
    inputs: Shape
    outputs: int
    """Classes, tokens or numbers to predict; for `embedding`, the rows of each table."""
    reads_tokens: bool = False
    categories: tuple[int, ...] = ()
    """How many each of the first input columns has."""

    suits_xla = True  # these are small, so most of a plain graph's time would go between its steps

    def initial_params(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        return [each.drawn(rng) for each in self.initials]

    @property
    def embeddings_and_head(self) -> frozenset[int]:
        head = len(self.initials) - 2  # Its bias comes last.
        return frozenset(n for n, x in enumerate(self.initials) if x.is_table or n == head)

    def loss(
        self, params: Sequence[Array], batch: Pairs, step: Array, held_out: bool = False
    ) -> Array:
        remaining = iter(params)
        outputs = self._outputs(Layers(self.style, lambda _: next(remaining)), batch.inputs)
        if batch.targets.dtype.is_integer:
            return cross_entropy(outputs, tf.reshape(batch.targets, [-1]))
        return tf.reduce_mean((outputs - batch.targets) ** 2)

    @cached_property
    def initials(self) -> list[Initial]:
        """Found by running the network once."""
        initials = []

        def take(initial: Initial) -> Array:
            initials.append(initial)
            return tf.zeros(initial.shape)

        takes_ids = self.reads_tokens or self.kind == "embedding"
        example = tf.zeros((1, *self.inputs), tf.int32 if takes_ids else tf.float32)
        self._outputs(Layers(self.style, take), example)
        return initials

    def _outputs(self, layers: Layers, x: Array) -> Array:
        if self.kind == "embedding":
            left, right = (
                tf.gather(layers.table(self.outputs, self.width), x[:, n]) for n in (0, 1)
            )
            return tf.reduce_sum(left * right, 1, keepdims=True)
        features = getattr(self, f"_{self.kind}")(layers, self._embedded(layers, x))
        return layers.dense(features, self.outputs)

    def _embedded(self, layers: Layers, x: Array) -> Array:
        """With a vector in place of each token or category."""
        if self.reads_tokens:
            # An MLP joins the vectors of all its tokens, so each is narrower.
            width = max(2, self.width // 4) if self.kind == "mlp" else self.width
            return tf.gather(layers.table(self.outputs, width), x)
        vectors = [
            tf.gather(layers.table(size, _CATEGORY_WIDTH), tf.cast(x[:, column], tf.int32))
            for column, size in enumerate(self.categories)
        ]
        return tf.concat([*vectors, x[:, len(vectors) :]], 1) if vectors else x

    def _mlp(self, layers: Layers, x: Array) -> Array:
        return layers.hidden(_flat(x), [self.width] * self.depth)

    _regression = _mlp

    def _autoencoder(self, layers: Layers, x: Array) -> Array:
        half = [self.width] * ((self.depth + 1) // 2)
        code = layers.dense(layers.hidden(_flat(x), half), max(2, self.width // 4))
        return layers.hidden(code, [self.width] * (self.depth // 2 + 1))

    def _convnet(self, layers: Layers, x: Array) -> Array:
        for block in range(self.depth):
            filters = max(2, self.width // (2 if block else 4))
            x = layers.block(x, layers.convolution(x, filters, 2 if block < 2 else 1))
        return layers.hidden(_flat(x), [self.width])

    def _recurrent(self, layers: Layers, x: Array) -> Array:
        """GRU layers read an image row by row, or predict after each token of a text."""
        rows, width = tf.unstack(tf.reshape(x, [*x.shape[:2], -1]), axis=1), self.width
        for _ in range(self.depth):
            gates = tf.split(layers.dense(tf.concat(rows, 0), 3 * width), len(rows))
            recurrent, h, rows = (
                layers.kernel(width, 3 * width),
                tf.zeros_like(gates[0][:, :width]),
                [],
            )
            for from_row in gates:
                (xz, xr, xn), (hz, hr, hn) = tf.split(from_row, 3, 1), tf.split(h @ recurrent, 3, 1)
                h += tf.sigmoid(xz + hz) * (tf.tanh(xn + tf.sigmoid(xr + hr) * hn) - h)
                rows.append(h)
        return tf.reshape(tf.stack(rows, 1), [-1, width]) if self.reads_tokens else h

    def _transformer(self, layers: Layers, x: Array) -> Array:
        """Causal, with normalisation first. Gives [examples × positions, width]."""
        length, heads = x.shape[1], math.ceil(self.width / _HEAD_SIZE / 2)
        size = self.width // heads
        x = tf.reshape(x + layers.table(length, self.width), [-1, self.width])
        future = tf.constant(np.triu(np.full((length, length), -1e4), 1), x.dtype)
        for _ in range(self.depth):
            y = layers.norm(x, "layer")
            q, k, v = (
                tf.transpose(
                    tf.reshape(layers.dense(y, heads * size), [-1, length, heads, size]),
                    [0, 2, 1, 3],
                )
                for _ in range(3)
            )
            mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * size**-0.5 + future) @ v
            mixed = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, heads * size])
            x += layers.dense(mixed, self.width)
            y = layers.dense(layers.norm(x, "layer"), 2 * self.width)
            x += layers.dense(layers.activated(y), self.width)
        return layers.norm(x, "layer")


def _flat(x: Array) -> Array:
    return tf.reshape(x, [x.shape[0], -1])
