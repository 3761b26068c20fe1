"""An adapted few-shot network, rebuilt from Keras's own layers so that it loads anywhere."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from stepsmith.adaptation.networks.base import NORM_EPSILON, Network
from stepsmith.adaptation.networks.conv4 import Conv4
from stepsmith.core.arrays import Array, NamedArrays, Shape

_Layers = Iterator[tuple[Any, list[Array]]]


def as_keras_model(
    network: Network, tensors: NamedArrays, context: NamedArrays, image_shape: Shape, inverted: bool
) -> Any:
    """It takes pixels from 0 to 255 as a viewer shows them, and gives probabilities."""
    sign = -1 if inverted else 1
    rescaling = keras.layers.Rescaling(sign / 255, offset=float(inverted))
    model = keras.Sequential([keras.Input(image_shape), rescaling])
    if not isinstance(network, Conv4):
        model.add(keras.layers.Flatten())
    for layer, weights in _layers(network, tensors, context):
        model.add(layer)
        layer.set_weights([np.asarray(each) for each in weights])
    return model


def _layers(network: Network, tensors: NamedArrays, context: NamedArrays) -> _Layers:
    for block in range(len(network.blocks)):
        yield from _block(network, block, tensors, context)
        yield keras.layers.ReLU(), []
    kernel, bias = (np.asarray(tensors[name]) for name in ("head/kernel", "head/bias"))
    if network.head == "class_means":
        bias = bias - np.asarray(context["centre"]) @ kernel
        kernel = kernel * np.asarray(context["scale"])
    yield keras.layers.Flatten(), []
    yield keras.layers.Dense(network.classes, "softmax"), [kernel, bias]


def _block(network: Network, block: int, tensors: NamedArrays, context: NamedArrays) -> _Layers:
    kernel, has_bias = tensors[f"block{block}/kernel"], network.norm == "none"
    weights = [kernel, tensors[f"block{block}/offset"]] if has_bias else [kernel]
    if isinstance(network, Conv4):
        yield keras.layers.Conv2D(kernel.shape[-1], 3, padding="same", use_bias=has_bias), weights
    else:
        yield keras.layers.Dense(kernel.shape[-1], use_bias=has_bias), weights
    affine = [] if has_bias else list(network.gain_and_offset(block, tensors, context))
    if network.norm == "batch":
        moments = context[f"moments{block}"]
        yield keras.layers.BatchNormalization(epsilon=NORM_EPSILON), [*affine, *moments]
    sizes = network.blocks[block]
    if isinstance(network, Conv4) and sizes.outputs < sizes.places * kernel.shape[-1]:
        yield keras.layers.MaxPooling2D(padding=network.padding.lower()), []
    if network.norm in ("layer", "conditional_layer"):
        # One group is all of an example, with a gain and an offset for each channel.
        yield keras.layers.GroupNormalization(groups=1, epsilon=NORM_EPSILON), affine
