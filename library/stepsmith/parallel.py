"""A small task keeps one core busy, so several run at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from stepsmith.runtime import tf
from stepsmith.spec.memory import tasks_at_once

T = TypeVar("T")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(tasks_at_once(), "task")


def on_all_cores(work: Callable[[int], T], indices: Sequence[int], device: str) -> list[T]:
    """The results in order, so that nothing depends on which thread was first."""

    def on_device(index: int) -> T:
        with tf.device(device):  # a thread does not inherit it
            return work(index)

    if len(indices) == 1:
        return [on_device(indices[0])]
    return list(_pool().map(on_device, indices))
