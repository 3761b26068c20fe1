"""A workload as runs need it: a pure model, and examples that are ready for it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.core.parts import PARTS, Part, in_turns
from stepsmith.core.runtime import tf
from stepsmith.kinds.optimizer.spec import Objective, Range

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


Parts: TypeAlias = dict[Part, Pairs]


class Problem(NamedTuple):
    parts: Parts
    outputs: int
    categories: tuple[int, ...] = ()
    """How many each of a table's first columns has."""
    scored_examples: int = SCORED_EXAMPLES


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
    examples: Parts
    horizon: Range
    objective: Objective
    scored_examples: int = SCORED_EXAMPLES


def drawn(rng: np.random.Generator, ends: Range) -> int:
    low, high = ends
    return min(int(math.exp(rng.uniform(math.log(low), math.log(high + 1))) + 1e-9), high)


def one_of(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def split(pairs: Pairs) -> Parts:
    wanted = in_turns(pairs.size)
    return {part: Pairs(*(array[wanted[part]] for array in pairs)) for part in PARTS}


def mapped(parts: Parts, change: Callable[[NDArray[Any], NDArray[Any]], Pairs]) -> Parts:
    return {part: change(*pairs) for part, pairs in parts.items()}
