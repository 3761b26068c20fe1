"""The workloads of a user's own task family."""

from functools import partial
from typing import Any

import numpy as np

from stepsmith.core.arrays import Array
from stepsmith.core.parts import PARTS
from stepsmith.core.randomness import python_seeded
from stepsmith.core.runtime import tf
from stepsmith.errors import FamilyError
from stepsmith.kinds.optimizer.spec import OwnWorkloads
from stepsmith.kinds.optimizer.workloads.base import Pairs, PureWorkload, drawn
from stepsmith.kinds.optimizer.workloads.keras_model import KerasModel
from stepsmith.resources.families import Family, Workload


def own_workload(
    task: OwnWorkloads, family: Family, rng: np.random.Generator, index: int
) -> PureWorkload:
    batch_size, workload = drawn(rng, task.batch_size), family(rng)
    if not isinstance(workload, Workload):
        raise FamilyError(f"{task.family} should return a stepsmith.Workload, not {type(workload)}")
    examples = {part: _pairs(workload, part, rng) for part in PARTS}
    training = examples["train"]
    batch_size = min(batch_size, training.size)
    build = partial(_built, workload, training.at([0]).inputs)
    return PureWorkload(
        f"{workload.name or f'{task.family} {index + 1}'}, batch {batch_size}",
        KerasModel(build, workload.loss, suits_xla=False),  # XLA may not compile a user's code.
        batch_size,
        examples,
        task.horizon,
        task.objective,
    )


def _built(workload: Workload, example: Array, seed: int) -> Any:
    with python_seeded(seed):
        model = workload.model()
        if not model.built:
            model(example)
    return model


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
