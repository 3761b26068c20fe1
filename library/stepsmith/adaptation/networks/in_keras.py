"""An adapted network, rebuilt from Keras's own layers so that it loads anywhere."""

import tempfile
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import keras
import numpy as np

from stepsmith.adaptation.networks.base import NORM_EPSILON, Network
from stepsmith.adaptation.networks.conv4 import Conv4
from stepsmith.core import paths
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.errors import InputError
from stepsmith.spec.models import FROM_CLASS_MEANS

_Layers = Iterator[tuple[Any, list[Array]]]


def save_model(model: Any, path: str | PathLike[str]) -> None:
    if not str(path).endswith(".keras"):
        raise InputError(f"the name of a Keras model ends in .keras, and {path} does not")
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "model.keras"))
        paths.write_whole(Path(path), saved.read_bytes())


def sequential(
    first: list[Any], network: Network, tensors: NamedArrays, context: NamedArrays, last: str | None
) -> Any:
    """The `first` layers, and then the network, which ends with the activation `last`."""
    model = keras.Sequential(first)
    if not isinstance(network, Conv4):
        model.add(keras.layers.Flatten())
    for layer, weights in _layers(network, tensors, context, last):
        model.add(layer)
        layer.set_weights([np.asarray(each) for each in weights])
    return model


def _layers(
    network: Network, tensors: NamedArrays, context: NamedArrays, last: str | None
) -> _Layers:
    for block in range(len(network.blocks)):
        yield from _block(network, block, tensors, context)
        yield keras.layers.ReLU(), []
    is_averaged = isinstance(network, Conv4) and network.global_pooling
    yield keras.layers.GlobalAveragePooling2D() if is_averaged else keras.layers.Flatten(), []
    yield from head_layers(network, tensors, context, last)


def head_layers(
    network: Network, tensors: NamedArrays, context: NamedArrays, last: str | None
) -> _Layers:
    """The layers that follow the flat features, each with its weights."""
    kernel, bias = (np.asarray(tensors[name]) for name in ("head/kernel", "head/bias"))
    if network.head == "class_means":
        bias = bias - np.asarray(context["centre"]) @ kernel
    elif network.head == "cosine":
        yield keras.layers.Rescaling(1.0, offset=(-np.asarray(context["origin"])).tolist()), []
        yield keras.layers.UnitNormalization(), []
    if network.head in FROM_CLASS_MEANS:
        kernel = kernel * np.asarray(context["scale"])
    yield keras.layers.Dense(network.classes, last), [kernel, bias]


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
