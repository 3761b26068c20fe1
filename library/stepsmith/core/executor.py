"""Where work is done. All of a job's heavy work is named, pure items, so it can run anywhere."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Protocol, TypeAlias

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.board import Board, Item, ProgramOf, Ticket
from stepsmith.core.cores import items_at_once, usable_cores
from stepsmith.core.runtime import sharing_graphs, tf

__all__ = ["ESTIMATE", "Executor", "Item", "Threads", "Work", "give_up_if_answered"]

Work: TypeAlias = Mapping[str, Callable[..., Any]]
"""Functions of φ and an item's arguments, by name. The same arguments give the same arrays."""
ESTIMATE = "estimate"
"""Begins the name of an outer step's work, which has no use for some results before all."""

_doing = ContextVar[Ticket | None]("ticket", default=None)


class Executor(Protocol):
    def map(self, name: str, phi: NamedArrays, items: Sequence[Item]) -> Iterator[Any]:
        """The results come in the order of the items, so nothing depends on which was first.

        Each comes without waiting for later ones, so that the caller can report it and save it.
        """


class Threads:
    """A small task keeps only one core busy, so several run at once on each device.

    The threads take their items from `board`, and so may the workers that help a job.
    """

    def __init__(
        self,
        work: Work,
        devices: Sequence[str],
        before_each: Callable[[], None] = lambda: None,
        program_of: ProgramOf = lambda name, item: None,
    ) -> None:
        self.work, self._devices, self._before_each = work, devices, before_each
        self.board = Board(len(devices) * _lanes(), program_of)
        self.on_posted: Callable[[], None] = lambda: None

    def map(self, name: str, phi: NamedArrays, items: Sequence[Item]) -> Iterator[Any]:
        if len(items) == 1:
            yield self.do(name, phi, items[0])
            return
        with self.begun(name, phi, items) as answers:
            for answer in answers:
                yield answer.result()

    @contextmanager
    def begun(
        self, name: str, phi: NamedArrays, items: Sequence[Item], only_for_helpers: bool = False
    ) -> Iterator[list[Future[Any]]]:
        """As `map`, without waiting. What has not been answered on leaving is dropped."""
        batch = self.board.post(name, phi, items, name.startswith(ESTIMATE), only_for_helpers)
        try:
            self.wake(len(items))
            self.on_posted()
            yield [ticket.answer for ticket in batch.tickets]
        finally:
            self.board.withdraw(batch)

    def join_helpers(self) -> None:
        """Let this process's threads take the items that were only for helpers."""
        for batch in self.board.batches:
            batch.only_for_helpers = False
        self.wake(self.board.own_lanes)

    def do(self, name: str, phi: NamedArrays, item: Item, device: str | None = None) -> Any:
        self._before_each()
        # A thread inherits neither of these.
        with tf.device(device or self._devices[0]), sharing_graphs():
            return self.work[name](phi, **item)

    def take_back(self, ticket: Ticket, is_lost: bool = True) -> None:
        """Do a helper's item here, unless its answer comes first."""
        self.board.give_back(ticket, is_lost)
        self.wake()

    def wake(self, count: int = 1) -> None:
        """Have so many threads look at the board."""
        for device in (list(self._devices) * _lanes())[:count]:
            _pool(device).submit(self._work_through, device)

    def _work_through(self, device: str) -> None:
        while ticket := self.board.take():
            _doing.set(ticket)
            began = time.perf_counter()
            try:
                result = self.do(ticket.batch.name, ticket.batch.phi, ticket.item, device)
            except BaseException as error:  # The caller of `map` gets it.
                self.board.fail(ticket, error)
            else:
                self.board.settle(ticket, result, time.perf_counter() - began)
        _doing.set(None)


def give_up_if_answered() -> None:
    """For a long item to call between its parts, since a helper may have finished it first."""
    if (ticket := _doing.get()) and ticket.answer.done():
        raise CancelledError


@cache
def _lanes() -> int:
    return items_at_once(usable_cores())


@cache
def _pool(device: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_lanes(), "task")
