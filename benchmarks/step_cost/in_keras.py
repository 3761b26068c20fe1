"""A training step as Keras's `fit` compiles it."""

import math

import numpy as np

from stepsmith.core.runtime import tf  # Before Keras, which would load it without oneDNN.

# isort: split
from optimizer_tasks import parts
from optimizer_tasks.parts import keras, layers

from .models import Classifier, Transformer


def _built(model: Classifier | Transformer) -> keras.Model:
    if isinstance(model, Transformer):
        return parts.transformer(model.length, model.width, model.blocks)
    stack = []
    for each in model.convolutions:
        padding = "same" if each.is_padded else "valid"
        stack.append(layers.Conv2D(each.filters, 3, each.stride, padding, activation="relu"))
        if each.is_pooled:
            stack.append(layers.MaxPooling2D())
    stack += [layers.Flatten(), *(layers.Dense(width, "relu") for width in model.widths)]
    return parts.stack(model.image, *stack, layers.Dense(model.classes))


class Trainer:
    """With Adam, unless it is given a φ."""

    def __init__(self, model, batches, phi=None, total_steps: int | None = None) -> None:
        self._model = _built(model)
        optimizer = phi.keras_optimizer(total_steps) if phi else keras.optimizers.Adam()
        self._model.compile(optimizer, parts.CLASSES)
        self._model.make_train_function()
        self._batches = iter(tf.data.Dataset.from_tensor_slices(batches).repeat())

    def step(self) -> None:
        self._model.train_function(self._batches)["loss"].numpy()

    def parameter_count(self) -> int:
        return self._model.count_params()

    def state_bytes(self) -> int:
        variables = self._model.optimizer.variables
        return sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in variables)
