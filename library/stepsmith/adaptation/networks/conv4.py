"""The four-block convolutional network of the few-shot literature (Vinyals et al., 2016)."""

import math
from dataclasses import dataclass

import numpy as np

from stepsmith.adaptation.networks.base import NORM_EPSILON, Network, scale_and_shift
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.phi import RUNNING
from stepsmith.core.runtime import is_tracing_for_xla, tf


@dataclass(frozen=True)
class Conv4(Network):
    padding: str
    global_pooling: bool = False
    running_statistics: bool = False

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        start = super().random_start(rng)
        for block, (mean, variance) in self._running_names.items():
            start[mean] = np.zeros(self.blocks[block].kernel[-1], np.float32)
            start[variance] = start[mean] + 1
        return start

    def statistics(self, fixed: NamedArrays) -> NamedArrays:
        return {
            name: moment
            for block, names in self._running_names.items()
            for name, moment in zip(names, fixed[f"moments{block}"], strict=True)
        }

    def _stored_context(self, start: NamedArrays) -> NamedArrays:
        """A training step is given no running statistics, and so takes its support set's."""
        return {
            f"moments{block}": (start[mean], start[variance])
            for block, (mean, variance) in self._running_names.items()
            if mean in start
        }

    @property
    def _running_names(self) -> dict[int, list[str]]:
        blocks = range(self.frozen if self.running_statistics else 0)
        return {n: [f"block{n}{ending}" for ending in RUNNING] for n in blocks}

    def _linear(self, x: Array, kernel: Array) -> Array:
        return tf.nn.conv2d(x, kernel, 1, "SAME")

    def _pool(self, x: Array) -> Array:
        if min(x.shape[1:3]) < 2:
            return x
        if is_tracing_for_xla():
            return _pooled_by_maxima(x, self.padding)
        return tf.nn.max_pool2d(x, 2, 2, self.padding)

    def _flat(self, x: Array) -> Array:
        return tf.reduce_mean(x, [1, 2]) if self.global_pooling else super()._flat(x)

    def _batch_norm_block(
        self,
        block: int,
        x: Array,
        kernel: Array,
        gain: Array,
        offset: Array,
        context: NamedArrays | None,
    ) -> Array:
        """The same function as the plain block, by two faster routes."""
        if block == 0 and "moments0" not in (context or {}):
            y, moments = _normalised_by_patches(x, kernel, gain, offset)
            if context is not None:
                context["moments0"] = moments
            return self._pool(y)
        if context is None and x.dtype == tf.float32:  # the fused kernel has no float64
            y = self._linear(x, kernel)
            y, _, _ = tf.compat.v1.nn.fused_batch_norm(y, gain, offset, epsilon=NORM_EPSILON)
            return self._pool(y)
        return super()._batch_norm_block(block, x, kernel, gain, offset, context)


def _pooled_by_maxima(x: Array, padding: str) -> Array:
    """2×2 max pooling of [images, height, width, channels], with derivatives that suit XLA.

    XLA refuses the first derivative of `max_pool2d` under determinism, and its second derivative
    compares only 16 bits of each value. In a plain graph `max_pool2d` is exact, and faster.
    """
    _, height, width, channels = x.shape
    if padding == "SAME":
        x = tf.pad(x, [[0, 0], [0, height % 2], [0, width % 2], [0, 0]], constant_values=-math.inf)
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    windows = tf.reshape(x[:, : 2 * rows, : 2 * columns], [-1, rows, 2, columns, 2, channels])
    # Like `max_pool2d`, `maximum` gives a tie's gradient to the first; `reduce_max` would split it.
    left, right = tf.unstack(windows, axis=4)
    top, bottom = tf.unstack(tf.maximum(left, right), axis=2)
    return tf.maximum(top, bottom)


def _normalised_by_patches(
    images: Array, kernel: Array, gain: Array, offset: Array
) -> tuple[Array, tuple[Array, Array]]:
    """A convolution with batch normalisation as one matrix product, and its mean and variance.

    The output is linear in the image patches, so its moments are μ·k and kᵀΣk. The patches, μ and Σ
    do not depend on θ: the graph computes them once for all inner steps.
    """
    k = tf.reshape(kernel, [-1, kernel.shape[-1]])
    # Convolving with the identity is several times faster than `extract_patches`.
    identity = tf.eye(k.shape[0], k.shape[0] + 1, dtype=k.dtype)
    patches = tf.nn.conv2d(images, tf.reshape(identity, [*kernel.shape[:-1], -1]), 1, "SAME")
    rows = tf.reshape(patches, [-1, k.shape[0] + 1])
    mu = tf.reduce_mean(rows, 0, keepdims=True)
    # The spare last column becomes ones, which carry the offset into the product.
    centred = rows - tf.concat([mu[:, :-1], -tf.ones((1, 1), k.dtype)], 1)
    sigma = tf.matmul(centred, centred, transpose_a=True) / tf.cast(tf.shape(rows)[0], k.dtype)
    moments = (mu[:, :-1] @ k)[0], tf.reduce_sum(k * (sigma[:-1, :-1] @ k), 0)
    scale, _ = scale_and_shift(moments, gain, offset)
    y = centred @ tf.concat([k * scale, offset[None]], 0)
    return tf.reshape(y, [-1, *images.shape[1:3], k.shape[1]]), moments
