"""Where work is done. All of a job's heavy work is named, pure items, so it can run anywhere."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeAlias

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.cores import items_at_once, usable_cores
from stepsmith.core.runtime import tf

Item: TypeAlias = dict[str, Any]
"""The arguments of one piece of work: only what JSON can hold, and named arrays."""
Work: TypeAlias = Mapping[str, Callable[..., Any]]
"""Functions of φ and an item's arguments, by name. The same arguments give the same arrays."""


class Executor(Protocol):
    def map(self, name: str, phi: NamedArrays, items: Sequence[Item]) -> Iterator[Any]:
        """The results come in the order of the items, so nothing depends on which was first.

        Each comes without waiting for later ones, so that the caller can report it and save it.
        """


@dataclass(frozen=True)
class Threads:
    """A small task keeps only one core busy, so several run at once."""

    work: Work
    device: str
    before_each: Callable[[], None] = lambda: None

    def map(self, name: str, phi: NamedArrays, items: Sequence[Item]) -> Iterator[Any]:
        def do(item: Item) -> Any:
            self.before_each()
            with tf.device(self.device):  # A thread does not inherit it.
                return self.work[name](phi, **item)

        yield from map(do, items) if len(items) == 1 else _pool().map(do, items)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(items_at_once(usable_cores()), "task")
