"""Take the arrays out of a function's nested arguments, and put others in their places."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from stepsmith.core.arrays import Array


class Leaves:
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self._arguments, self._leaves = arguments, tf.nest.flatten(arguments)
        self._are_arrays = [
            isinstance(x, np.ndarray | np.generic | tf.Tensor) for x in self._leaves
        ]
        pairs = list(zip(self._leaves, self._are_arrays, strict=True))
        self.arrays = [leaf for leaf, is_array in pairs if is_array]
        self.others = tuple(leaf for leaf, is_array in pairs if not is_array)

    def with_arrays(self, arrays: Sequence[Array]) -> Any:
        given = iter(arrays)
        pairs = zip(self._leaves, self._are_arrays, strict=True)
        leaves = [next(given) if is_array else leaf for leaf, is_array in pairs]
        return tf.nest.pack_sequence_as(self._arguments, leaves)
