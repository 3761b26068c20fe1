"""A user's Keras model, made pure."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf
from stepsmith.errors import FamilyError
from stepsmith.kinds.optimizer.spec import ROWS_FOR_STATISTICS
from stepsmith.kinds.optimizer.workloads.base import Examples, Model, Pairs

import keras  # isort: skip (after the runtime, which sets TensorFlow up)


class KerasModel(Model):
    """`build` makes the model from a seed, and `loss` goes from (targets, outputs) to losses."""

    def __init__(
        self, build: Callable[[int], Any], loss: Callable[[Any, Any], Any], suits_xla: bool
    ) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            raise FamilyError(f"meta-training needs Keras on tensorflow, not {backend}")
        self._build, self._loss, self._suits_xla = build, loss, suits_xla
        self._model = model = build(0)
        if not model.trainable_variables:
            raise FamilyError("the workload's model has no trainable weights")
        self._fixed = [tf.constant(each.numpy()) for each in model.non_trainable_variables]
        self._has_statistics = False
        for layer in model._flatten_layers():  # Keras has no public list of the nested ones.
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                # One batch then sets the moving statistics, in `for_inference`.
                layer.momentum, self._has_statistics = 0.0, True

    @property
    def suits_xla(self) -> bool:
        return self._suits_xla

    @property
    def embeddings_and_head(self) -> frozenset[int]:
        variables = list(enumerate(self._model.trainable_variables))
        return frozenset(
            [n for n, each in variables if each.name == "embeddings"]
            + [n for n, each in variables if each.ndim > 1][-1:]
        )

    def initial_params(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        model = self._build(int(rng.integers(2**32)))
        return [variable.numpy() for variable in model.trainable_variables]

    def loss(
        self, params: Sequence[Array], batch: Pairs, step: Array, held_out: bool = False
    ) -> Array:
        model = self._model
        # Dropout draws from a seed in the model's state, which no step here carries on.
        fixed = [
            value + tf.cast(step, value.dtype) if each.name == "seed_generator_state" else value
            for each, value in zip(model.non_trainable_variables, self._fixed, strict=True)
        ]
        outputs, _, penalties = model.stateless_call(
            params, fixed, batch.inputs, training=not held_out, return_losses=True
        )
        loss = tf.reduce_mean(self._loss(batch.targets, outputs))
        return loss if held_out else loss + sum(penalties)

    def for_inference(self, params: Sequence[Array], training: Examples) -> Self:
        if not self._has_statistics:
            return self
        places = tf.range(min(training.size, ROWS_FOR_STATISTICS), dtype=tf.int64) % training.filled
        settled = copy.copy(self)
        _, settled._fixed = self._model.stateless_call(
            params, self._fixed, training.at(places).inputs, training=True
        )
        return settled
