"""A small task keeps one core busy, so several run at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from stepsmith.runtime import tf
from stepsmith.spec.memory import tasks_at_once

T = TypeVar("T")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(tasks_at_once(), "task")


def on_all_cores(work: Callable[[int], T], indices: Sequence[int], device: str) -> Iterator[T]:
    """The results come in order, so that nothing depends on which thread was first.

    Each comes without waiting for later ones, so that the caller can report it and save it.
    """

    def on_device(index: int) -> T:
        with tf.device(device):  # a thread does not inherit it
            return work(index)

    if len(indices) == 1:
        return map(on_device, indices)
    return _pool().map(on_device, indices)
