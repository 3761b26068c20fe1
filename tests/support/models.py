"""Small Keras models, as users write them."""

from stepsmith.core.runtime import tf  # noqa: F401

import keras  # isort: skip
from keras import layers, ops  # isort: skip


def coordinate_network():
    x = inputs = keras.Input((2,), name="xy")
    hidden = ops.sin(30 * layers.Dense(8, name="first")(x))
    x = hidden + layers.Dense(8, activation=ops.sin, name="second")(hidden)
    return keras.Model(inputs, layers.Dense(3, activation="sigmoid", name="colour")(x))


def unbuilt():
    return keras.Sequential([layers.Dense(4, "relu", name="hidden"), layers.Dense(1, name="out")])
