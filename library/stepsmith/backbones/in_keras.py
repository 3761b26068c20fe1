"""DINOv2's features from Keras's own layers, so that a saved model loads without stepsmith."""

from typing import Any

import keras
from keras import layers, ops

from stepsmith.backbones.folding import Affine, folded
from stepsmith.backbones.transformer import NORM_EPSILON, Transformer
from stepsmith.core.arrays import Array
from stepsmith.spec.backbones import BACKBONES, PATCH


def features_in_keras(name: str, side: int) -> Any:
    """A frozen `keras.Model` from [images, side, side, 3], 0 to 255, to the images' features."""
    weights, pixels = folded(name, side), keras.Input((side, side, 3))
    rows = _Layers(BACKBONES[name]).features(pixels, weights)
    model = keras.Model(pixels, ops.stack(rows, 1), name=name)
    model.trainable = False
    return model


class _Layers(Transformer):
    def embedded(self, pixels: Array, embedding: Affine) -> Array:
        grid = pixels.shape[1] // PATCH
        rows = layers.Reshape((grid, PATCH, grid, -1))(pixels)
        patches = layers.Reshape((grid * grid, -1))(layers.Permute((1, 3, 2, 4))(rows))
        layer = layers.EinsumDense(
            "btp,pw->btw", embedding.bias.shape, bias_axes="tw", kernel_initializer="zeros"
        )
        return _applied(layer, layers.ZeroPadding1D((1, 0))(patches), *embedding)

    def attention(self, query_key_value: Array) -> Array:
        count = query_key_value.shape[1]
        split = layers.Reshape((count, 3, self.backbone.heads, -1))(query_key_value)
        query, key, value = ops.unstack(layers.Permute((2, 3, 1, 4))(split), axis=1)
        shares = layers.Softmax()(ops.matmul(query, layers.Permute((1, 3, 2))(key)))
        return layers.Reshape((count, -1))(layers.Permute((2, 1, 3))(ops.matmul(shares, value)))

    def standardised(self, tokens: Array) -> Array:
        return layers.LayerNormalization(epsilon=NORM_EPSILON, center=False, scale=False)(tokens)

    def layer_norm(self, tokens: Array, gain: Array, offset: Array) -> Array:
        return _applied(layers.LayerNormalization(epsilon=NORM_EPSILON), tokens, gain, offset)

    def dense(self, tokens: Array, weights: Affine) -> Array:
        layer = layers.Dense(len(weights.bias), kernel_initializer="zeros")
        return _applied(layer, tokens, *weights)

    def gelu(self, tokens: Array) -> Array:
        return layers.Activation("gelu")(tokens)

    def mean_token(self, tokens: Array) -> Array:
        return ops.mean(tokens, 1)


def _applied(layer: Any, tokens: Array, *weights: Array) -> Array:
    outputs = layer(tokens)
    layer.set_weights(weights)
    return outputs
