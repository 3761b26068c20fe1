"""DINOv2's features, computed in TensorFlow."""

import threading
from collections.abc import Callable
from functools import cache

import numpy as np

from stepsmith.backbones.folding import Affine, Floats, folded
from stepsmith.backbones.transformer import NORM_EPSILON, Transformer
from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import InputError
from stepsmith.spec.backbones import BACKBONES, PATCH

_loading = threading.Lock()


def extractor(name: str, side: int) -> Callable[[Pixels], Floats]:
    """From uint8 [images, side, side, 3] to [images, *feature_shape], for any thread to call.

    Each image goes through the network alone, so the others change no bit of its features.
    """
    with _loading:
        return _extractor(name, side)


@cache
def _extractor(name: str, side: int) -> Callable[[Pixels], Floats]:
    weights, backbone = folded(name, side), BACKBONES[name]
    network = _OneImage(backbone)
    graph = tf.function(
        lambda image: tf.stack(network.features(image, weights)), autograph=False
    ).get_concrete_function(tf.TensorSpec((side, side, 3), tf.uint8))

    def extract(pixels: Pixels) -> Floats:
        if pixels.dtype != np.uint8 or pixels.shape[1:] != (side, side, 3):
            raise InputError(
                f"{name} needs uint8 pixels of shape [images, {side}, {side}, 3]; "
                f"received {pixels.dtype} of shape {list(pixels.shape)}"
            )
        features = np.empty((len(pixels), *backbone.feature_shape), np.float32)
        for index, image in enumerate(pixels):
            features[index] = graph(tf.constant(image))
        return features

    return extract


class _OneImage(Transformer):
    def embedded(self, pixels: Array, embedding: Affine) -> Array:
        grid = pixels.shape[0] // PATCH
        rows = tf.reshape(tf.cast(pixels, tf.float32), (grid, PATCH, grid, -1))
        patches = tf.reshape(tf.transpose(rows, (0, 2, 1, 3)), (grid * grid, -1))
        return tf.matmul(tf.pad(patches, ((1, 0), (0, 0))), embedding.kernel) + embedding.bias

    def attention(self, query_key_value: Array) -> Array:
        count = query_key_value.shape[0]
        split = tf.reshape(query_key_value, (count, 3, self.backbone.heads, -1))
        query, key, value = tf.unstack(tf.transpose(split, (1, 2, 0, 3)))
        attended = tf.nn.softmax(tf.matmul(query, key, transpose_b=True)) @ value
        return tf.reshape(tf.transpose(attended, (1, 0, 2)), (count, -1))

    def standardised(self, tokens: Array) -> Array:
        centred = tokens - tf.reduce_mean(tokens, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.math.rsqrt(variance + NORM_EPSILON)

    def layer_norm(self, tokens: Array, gain: Array, offset: Array) -> Array:
        return self.standardised(tokens) * gain + offset

    def dense(self, tokens: Array, weights: Affine) -> Array:
        return tf.nn.bias_add(tf.matmul(tokens, weights.kernel), weights.bias)

    def gelu(self, tokens: Array) -> Array:
        return tf.nn.gelu(tokens)

    def mean_token(self, tokens: Array) -> Array:
        return tf.reduce_mean(tokens, 0)
