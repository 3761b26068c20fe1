"""A workload as runs need it: a pure model, and examples that are ready for it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.core.parts import Part
from stepsmith.core.runtime import tf
from stepsmith.kinds.optimizer.spec import Range

SCORED_EXAMPLES = 2048
"""The most that a run's final loss is measured on."""


class Pairs(NamedTuple):
    inputs: Array
    targets: Array

    def at(self, rows: Array) -> "Pairs":
        picked: Pairs = tf.nest.map_structure(lambda array: tf.gather(array, rows), self)
        return picked

    @property
    def size(self) -> int:
        return int(self.targets.shape[0])


class Model(Protocol):
    """Hashable: equal models share their compiled functions."""

    @property
    def suits_xla(self) -> bool: ...

    @property
    def embeddings_and_head(self) -> frozenset[int]:
        """Their places in θ."""

    def initial_params(self, rng: np.random.Generator) -> list[NDArray[Any]]: ...

    def loss(
        self, params: Sequence[Array], batch: Pairs, step: Array, held_out: bool = False
    ) -> Array: ...


class PureWorkload(NamedTuple):
    name: str
    model: Model
    batch_size: int
    examples: dict[Part, Pairs]


def drawn(rng: np.random.Generator, ends: Range) -> int:
    low, high = ends
    return min(int(math.exp(rng.uniform(math.log(low), math.log(high + 1))) + 1e-9), high)
