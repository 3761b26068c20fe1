"""A workload as runs need it: a pure model, and examples that are ready for it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.core.parts import PARTS, Part, in_turns
from stepsmith.core.runtime import tf
from stepsmith.kinds.optimizer.spec import SCORED_EXAMPLES, Objective, Range


class Pairs(NamedTuple):
    inputs: Array
    targets: Array

    def at(self, rows: Array) -> "Pairs":
        picked: Pairs = tf.nest.map_structure(lambda array: tf.gather(array, rows), self)
        return picked

    @property
    def size(self) -> int:
        return int(self.targets.shape[0])

    @property
    def filled(self) -> int:
        return self.size


class Rows(NamedTuple):
    """Some rows of a larger table, padded so that groups of any size share a compiled program."""

    table: Pairs
    numbers: Array
    filled: Array
    """How many of the `numbers` come before the padding."""

    def at(self, places: Array) -> Pairs:
        """The targets come with a flag for each, which is false for padding."""
        inputs, targets = self.table.at(tf.gather(self.numbers, places))
        return Pairs(inputs, (targets, tf.cast(places, self.filled.dtype) < self.filled))

    @property
    def size(self) -> int:
        return int(self.numbers.shape[0])


Examples: TypeAlias = Pairs | Rows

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

    def for_inference(self, params: Sequence[Array], training: Examples) -> Self:
        """The model for held-out examples, with any moving statistics taken from `training`."""
        return self


class PureWorkload(NamedTuple):
    name: str
    model: Model
    batch_size: int
    examples: Mapping[Part, Examples]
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
