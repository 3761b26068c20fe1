"""Run a function of one task on many at once. A small task alone is nearly all overhead."""

from collections.abc import Callable
from typing import Any, TypeVar

from stepsmith.core.runtime import tf

from stepsmith.core.leaves import Leaves  # isort: skip (after the runtime sets TensorFlow up)

T = TypeVar("T")


def over_tasks(function: Callable[..., T], *arguments: Any) -> T:
    """Every array in the arguments and the result has the tasks on its first axis.

    Whatever else the arguments hold, such as a network, is shared by all tasks.
    """
    leaves = Leaves(arguments)
    structure: Any = None

    def of_one_task(arrays: list[Any]) -> list[Any]:
        nonlocal structure
        structure = function(*leaves.with_arrays(arrays))
        # XLA refuses what TensorFlow makes of a shared tensor that is returned as it came.
        return [tf.identity(each) for each in tf.nest.flatten(structure)]

    results = tf.vectorized_map(of_one_task, leaves.arrays, warn=False)
    packed: T = tf.nest.pack_sequence_as(structure, results)
    return packed
