"""Where work is done. All of a job's heavy work is named, pure items, so it can run anywhere."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from stepsmith.arrays import NamedArrays
from stepsmith.parallel import on_all_cores

Item: TypeAlias = dict[str, Any]
"""The arguments of one piece of work: only what JSON can hold, and named arrays."""
Work: TypeAlias = Mapping[str, Callable[..., Any]]
"""Functions of φ and an item's arguments, by name. The same arguments give the same arrays."""


class Executor(Protocol):
    def map(self, name: str, phi: NamedArrays, items: Sequence[Item]) -> Iterator[Any]:
        """The results come in the order of the items, so nothing depends on which was first."""


@dataclass(frozen=True)
class Threads:
    """A small task keeps only one core busy, so several run at once."""

    work: Work
    device: str

    def map(self, name: str, phi: NamedArrays, items: Sequence[Item]) -> Iterator[Any]:
        yield from on_all_cores(
            lambda n: self.work[name](phi, **items[n]), range(len(items)), self.device
        )
