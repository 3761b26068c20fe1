"""DINOv2's features, computed in TensorFlow."""

import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from stepsmith.backbones.folding import Affine, Block, Floats, folded
from stepsmith.backbones.transformer import NORM_EPSILON, Transformer
from stepsmith.core.arrays import Array
from stepsmith.core.runtime import compiled, has_room_for_xla, tf
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import InputError
from stepsmith.spec.backbones import BACKBONES, PATCH, Backbone

_loading = threading.Lock()


def extractor(name: str, side: int) -> Callable[[Pixels], Floats]:
    """From uint8 [images, side, side, 3] to [images, *feature_shape].

    It is loaded once for the process. Any thread may call it, and it runs on that thread's
    `tf.device`. Each image goes through alone, so the others change no bit of its features.
    """
    with _loading:
        return _loaded(name, side)


class _Extractor:
    def __init__(self, name: str, side: int) -> None:
        with tf.device("/CPU:0"):
            self._weights = tf.nest.map_structure(tf.constant, folded(name, side))
        self._backbone, self._shape = BACKBONES[name], (side, side, 3)
        self._graph_on = cache(self._traced)

    def __call__(self, pixels: Pixels) -> Floats:
        if pixels.dtype != np.uint8 or pixels.shape[1:] != self._shape:
            raise InputError(
                f"the backbone needs uint8 images of shape {list(self._shape)}; "
                f"received {pixels.dtype} of shape {list(pixels.shape[1:])}"
            )
        with _loading:
            graph = self._graph_on(tf.identity(0.0).device)
        features = np.empty((len(pixels), *self._backbone.feature_shape), np.float32)
        for index, image in enumerate(pixels):
            features[index] = graph(tf.constant(image))
        return features

    def _traced(self, device: str) -> Any:
        # The graph takes these tensors as inputs. As constants, they would slow its start.
        with tf.device(device):
            weights = tf.nest.map_structure(tf.identity, self._weights)
        network = _OneImage(self._backbone)
        function: Any = compiled(lambda image: tf.stack(network.features(image, weights)))
        return function.get_concrete_function(tf.TensorSpec(self._shape, tf.uint8))


_loaded = cache(_Extractor)


class _OneImage(Transformer):
    """Tokens are [1 + patches, width]. Larger batches are no faster on a CPU."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        # All blocks have the same shapes, so XLA compiles only one.
        self._block = compiled(super().block, xla=has_room_for_xla())

    def block(self, tokens: Array, weights: Block) -> Array:
        return self._block(tokens, weights)

    def embedded(self, pixels: Array, embedding: Affine) -> Array:
        grid = pixels.shape[0] // PATCH
        rows = tf.reshape(tf.cast(pixels, tf.float32), (grid, PATCH, grid, -1))
        patches = tf.reshape(tf.transpose(rows, (0, 2, 1, 3)), (grid * grid, -1))
        return self.dense(tf.pad(patches, ((1, 0), (0, 0))), embedding)

    def attention(self, query_key_value: Array) -> Array:
        count = query_key_value.shape[0]
        split = tf.reshape(query_key_value, (count, 3, self.backbone.heads, -1))
        query, key, value = tf.unstack(tf.transpose(split, (1, 2, 0, 3)))
        scores = tf.matmul(query, key, transpose_b=True)
        shares = tf.exp(scores - tf.reduce_max(scores, -1, keepdims=True))
        # The softmax's division comes after the product, which has fewer numbers to divide.
        attended = (shares @ value) / tf.reduce_sum(shares, -1, keepdims=True)
        return tf.reshape(tf.transpose(attended, (1, 0, 2)), (count, -1))

    def standardised(self, tokens: Array) -> Array:
        centred = tokens - tf.reduce_mean(tokens, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.math.rsqrt(variance + NORM_EPSILON)

    def layer_norm(self, tokens: Array, gain: Array, offset: Array) -> Array:
        return self.standardised(tokens) * gain + offset

    def dense(self, tokens: Array, weights: Affine) -> Array:
        return tokens @ weights.kernel + weights.bias

    def gelu(self, tokens: Array) -> Array:
        # `tf.nn.gelu` is the same function, but goes through the slower erfc.
        return 0.5 * tokens * (1 + tf.math.erf(tokens * math.sqrt(0.5)))

    def mean_token(self, tokens: Array) -> Array:
        return tf.reduce_mean(tokens, 0)
