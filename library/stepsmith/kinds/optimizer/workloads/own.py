"""A user's Keras workload, made pure."""

import random
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.core.parts import PARTS
from stepsmith.core.runtime import tf
from stepsmith.errors import FamilyError
from stepsmith.kinds.optimizer.spec import OwnWorkloads
from stepsmith.kinds.optimizer.workloads.base import Pairs, PureWorkload, drawn
from stepsmith.resources.families import Family, Workload

import keras  # isort: skip (after the runtime, which sets TensorFlow up)

_seeding = threading.Lock()


class KerasModel:
    """No moving statistics are kept, so a model that has any always runs in training mode."""

    suits_xla = False  # not every layer compiles

    def __init__(self, workload: Workload, example: Array) -> None:
        self._workload, self._example = workload, example
        self._model = self._built(0)
        if not self._model.trainable_variables:
            raise FamilyError("the workload's model has no trainable weights")
        variables = list(enumerate(self._model.trainable_variables))
        self.embeddings_and_head = frozenset(
            [n for n, each in variables if each.name == "embeddings"]
            + [n for n, each in variables if each.ndim > 1][-1:]
        )
        self._fixed = [tf.constant(each.numpy()) for each in self._model.non_trainable_variables]
        self._has_statistics = any(each.name == "moving_mean" for each in self._model.variables)

    def initial_params(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        model = self._built(int(rng.integers(2**32)))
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
        training = not held_out or self._has_statistics
        outputs, _, penalties = model.stateless_call(
            params, fixed, batch.inputs, training=training, return_losses=True
        )
        loss = tf.reduce_mean(self._workload.loss(batch.targets, outputs))
        return loss if held_out else loss + sum(penalties)

    def _built(self, seed: int) -> Any:
        with _seeding:  # Keras's initializers take their seeds from Python's own generator
            state = random.getstate()
            random.seed(seed)
            try:
                model = self._workload.model()
                if not model.built:
                    model(self._example)
            finally:
                random.setstate(state)
        return model


def own_workload(
    task: OwnWorkloads, family: Family, rng: np.random.Generator, index: int
) -> PureWorkload:
    if keras.backend.backend() != "tensorflow":
        raise FamilyError(f"meta-training needs Keras on tensorflow, not {keras.backend.backend()}")
    batch_size, workload = drawn(rng, task.batch_size), family(rng)
    if not isinstance(workload, Workload):
        raise FamilyError(f"{task.family} should return a stepsmith.Workload, not {type(workload)}")
    examples = {part: _pairs(workload, part, rng) for part in PARTS}
    training = examples["train"]
    batch_size = min(batch_size, training.size)
    return PureWorkload(
        f"{workload.name or f'{task.family} {index + 1}'}, batch {batch_size}",
        KerasModel(workload, training.at([0]).inputs),
        batch_size,
        examples,
        task.horizon,
        task.objective,
    )


def _pairs(workload: Workload, part: str, rng: np.random.Generator) -> Pairs:
    def as_tensor(given: Any) -> Array:
        array = np.asarray(given)
        return tf.constant(array.astype(np.float32) if array.dtype == np.float64 else array)

    inputs, targets = getattr(workload, part)
    pairs = Pairs(tf.nest.map_structure(as_tensor, inputs), as_tensor(targets))
    sizes = {array.shape[0] if array.shape else 0 for array in tf.nest.flatten(pairs)}
    if len(sizes) > 1 or 0 in sizes:
        raise FamilyError(
            f"the workload's {part} should be arrays of inputs and of targets, "
            f"with a row for each example; they have {sorted(sizes)} rows"
        )
    return pairs.at(rng.permutation(pairs.size))  # the first rows are scored
