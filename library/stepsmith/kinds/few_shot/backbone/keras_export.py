"""The backbone, its adapter and an adapted head, as one model of Keras's own layers."""

from typing import Any

import keras
import numpy as np
from keras import layers

from stepsmith.adaptation.networks import adapter
from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.networks.in_keras import head_layers
from stepsmith.backbones.in_keras import features_in_keras
from stepsmith.core.arrays import Array, NamedArrays


def backbone_classifier(
    name: str, side: int, network: Network, tensors: NamedArrays, context: NamedArrays
) -> Any:
    own = {key: np.asarray(value) for key, value in tensors.items()}
    gains = np.exp(adapter.GAIN_PACE * own[adapter.GAINS])
    weights = np.exp(adapter.WEIGHT_PACE * own[adapter.WEIGHTS])
    directions = own[adapter.DIRECTIONS]
    pixels = keras.Input((side, side, 3))
    x = features_in_keras(name, side)(pixels)
    x = layers.Rescaling(gains.tolist(), offset=(-gains * own[adapter.CENTRE]).tolist())(x)
    z = layers.Flatten()(layers.Rescaling(weights.tolist())(layers.UnitNormalization()(x)))
    x = layers.Subtract()([z, _dense(_dense(z, directions * own[adapter.SHARES]), directions.T)])
    for layer, arrays in head_layers(network, tensors, context, "softmax"):
        x = layer(x)
        layer.set_weights([np.asarray(each) for each in arrays])
    return keras.Model(pixels, x)


def _dense(x: Array, kernel: Array) -> Array:
    layer = layers.Dense(kernel.shape[1], use_bias=False)
    y = layer(x)
    layer.set_weights([kernel])
    return y
