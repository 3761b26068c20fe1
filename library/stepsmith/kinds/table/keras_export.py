"""One group's model with its encoding, in Keras's own layers so that it loads anywhere."""

from typing import Any

import keras

from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.networks.in_keras import sequential
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.data.tables.encoding import Encoding
from stepsmith.data.tables.features import Categories, Feature
from stepsmith.kinds.table.networks import KerasNetwork

_UNKNOWN = "[a category that training never saw]"


def as_keras_model(
    network: Network | KerasNetwork, tensors: NamedArrays, encoding: Encoding
) -> Any:
    """It gives the target in its own units, or the probabilities of the classes."""
    ops, target = keras.ops, encoding.target
    inputs = {each.column.name: _input(each) for each in encoding.features if each.width}
    columns = [
        ops.cast(each.encoded(ops, _as_numbers(each, inputs[each.column.name])), "float32")
        for each in encoding.features
        if each.width
    ]
    x = ops.concatenate(columns, axis=1)
    if isinstance(network, KerasNetwork):
        y = network.as_logits(ops, network.with_weights(tensors)(network.fed(ops, x)))
    else:
        y = sequential([keras.Input((encoding.width,))], network, tensors, {}, None)(x)
    if target.classes:
        return keras.Model(inputs, ops.softmax(y))
    y = ops.reshape(y, (-1, *(target.column.shape or (1,))))
    return keras.Model(inputs, target.scaling.unscaled(y) if target.scaling else y)


def _input(feature: Feature) -> Any:
    # In float32, a date would be minutes off, and neighbouring large codes would be one.
    dtype = "string" if isinstance(feature, Categories) else "float64"
    name = feature.column.name.replace("/", "_")  # Keras refuses a slash in a name.
    return keras.Input(feature.column.shape or (1,), dtype=dtype, name=name)


def _as_numbers(feature: Feature, cells: Array) -> Array:
    if not isinstance(feature, Categories):
        return cells
    places = keras.layers.StringLookup(vocabulary=feature.names, oov_token=_UNKNOWN)(cells)
    return keras.ops.cast(places, "float32") - 1
