"""Run a function of one task on many at once. A small task alone is nearly all overhead."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from stepsmith.core.runtime import tf

T = TypeVar("T")


def over_tasks(function: Callable[..., T], *arguments: Any) -> T:
    """Every array in the arguments and the result has the tasks on its first axis.

    Whatever else the arguments hold, such as a network, is shared by all tasks.
    """
    leaves = tf.nest.flatten(arguments)
    places = [n for n, leaf in enumerate(leaves) if _is_array(leaf)]
    structure: Any = None

    def of_one_task(arrays: list[Any]) -> list[Any]:
        nonlocal structure
        own = dict(enumerate(leaves)) | dict(zip(places, arrays, strict=True))
        structure = function(*tf.nest.pack_sequence_as(arguments, list(own.values())))
        # XLA refuses what TensorFlow makes of a shared tensor that is returned as it came.
        return [tf.identity(each) for each in tf.nest.flatten(structure)]

    results = tf.vectorized_map(of_one_task, [leaves[n] for n in places], warn=False)
    packed: T = tf.nest.pack_sequence_as(structure, results)
    return packed


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray) or bool(tf.is_tensor(leaf))
