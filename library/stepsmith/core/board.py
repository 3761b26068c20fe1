"""The work items that are waiting or under way, and how long such items have taken."""

import statistics
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.warmth import Warmth

Item: TypeAlias = dict[str, Any]
"""The arguments of one piece of work: only what JSON can hold, and named arrays."""
ProgramOf: TypeAlias = Callable[[str, Item], Hashable]
"""Names what an item of some work compiles, if that is slow. Otherwise it gives None."""
HERE = "here"
"""The name of this process among the workers."""

_FEWEST_TIMES, _TIMES_KEPT = 3, 9


@dataclass(eq=False)
class Batch:
    """The items of one call of `Executor.map`, or of `Executor.begun`."""

    name: str
    phi: NamedArrays
    only_for_helpers: bool = False
    tickets: list["Ticket"] = field(default_factory=list)
    waiting: deque["Ticket"] = field(default_factory=deque)


@dataclass(eq=False)
class Ticket:
    batch: Batch
    item: Item
    kind: tuple[str, int, int]
    """The batch's name and length, and the item's place. Those of a kind tend to take as long."""
    program: Hashable
    answer: Future[Any] = field(default_factory=Future)
    may_travel: bool = True
    is_late: bool = False
    spared_at: float | None = None
    """When an idle worker first left it to one that has its program."""
    waited_seconds: float = 0.0


class Board:
    """Whoever is free takes the oldest ticket. If two answer one, the first answer holds."""

    def __init__(self, lanes: int, program_of: ProgramOf = lambda name, item: None) -> None:
        self._program_of, self._warmth = program_of, Warmth()
        self.own_lanes = self.lanes = lanes
        """How many items run at once: in this process, and with all its helpers."""
        self._batches: list[Batch] = []
        self._seconds = defaultdict[object, deque[float]](lambda: deque(maxlen=_TIMES_KEPT))
        self._lock = threading.RLock()

    def post(
        self,
        name: str,
        phi: NamedArrays,
        items: Sequence[Item],
        longest_first: bool = False,
        only_for_helpers: bool = False,
    ) -> Batch:
        """With `longest_first`, no lane is left to finish a long item alone."""
        batch, count = Batch(name, phi, only_for_helpers), len(items)
        batch.tickets = [
            Ticket(batch, item, (name, count, n), self._program_of(name, item))
            for n, item in enumerate(items)
        ]
        order = batch.tickets
        if longest_first and 1 < self.lanes < count:
            order = sorted(order, key=lambda each: -(self.usual_seconds(each.kind) or 0))
        batch.waiting.extend(order)
        with self._lock:
            self._batches.append(batch)
        return batch

    def withdraw(self, batch: Batch) -> None:
        with self._lock:
            self._batches.remove(batch)
        for ticket in batch.tickets:
            ticket.answer.cancel()
        batch.tickets, batch.waiting = [], deque()  # Or the cycle would keep their arrays alive.

    def take(
        self, worker: str = HERE, suits: Callable[[Ticket], bool] | None = None
    ) -> Ticket | None:
        """A helper says which tickets suit it. `suits` may call the board."""
        now, spared = time.monotonic(), []
        with self._lock:
            for ticket in self._waiting_for(worker):
                if ticket.answer.done() or (suits and not suits(ticket)):
                    continue
                ticket.waited_seconds = now - (ticket.spared_at or now)
                if self._warmth.allows(worker, ticket.program, ticket.waited_seconds):
                    self._warmth.on_taken(worker, ticket.program)
                    ticket.batch.waiting.remove(ticket)
                    return ticket
                spared.append(ticket)
            for ticket in spared:
                ticket.spared_at = ticket.spared_at or now
        return None

    def _waiting_for(self, worker: str) -> Iterator[Ticket]:
        """One that is only late comes last, so it is done again only by a lane that is idle."""
        batches = [x for x in self._batches if worker != HERE or not x.only_for_helpers]
        for is_late in (False, True):
            yield from (x for batch in batches for x in batch.waiting if x.is_late == is_late)

    def is_compiled_only_elsewhere(self, ticket: Ticket) -> bool:
        holders = self._warmth.holders(ticket.program)
        return bool(holders) and HERE not in holders

    def forget(self, worker: str) -> None:
        with self._lock:
            self._warmth.forget(worker)

    def give_back(self, ticket: Ticket, is_lost: bool) -> None:
        with self._lock:
            if ticket.may_travel:
                ticket.may_travel, ticket.is_late = False, not is_lost
                ticket.batch.waiting.appendleft(ticket)
            elif is_lost:
                ticket.is_late = False

    def settle(self, ticket: Ticket, result: Any, seconds: float) -> None:
        with self._lock:
            self._seconds[ticket.kind].append(seconds)
            self._seconds[ticket.batch.name].append(seconds)
            self._warmth.on_finished(ticket.program, seconds, ticket.waited_seconds)
        with suppress(InvalidStateError):
            ticket.answer.set_result(result)

    def fail(self, ticket: Ticket, error: BaseException) -> None:
        with suppress(InvalidStateError):
            ticket.answer.set_exception(error)

    @property
    def batches(self) -> list[Batch]:
        with self._lock:
            return list(self._batches)

    def usual_seconds(self, kind_or_name: object) -> float | None:
        """None until enough have finished. The longest is left out, as it may have compiled."""
        with self._lock:
            times = list(self._seconds.get(kind_or_name, ()))
        return statistics.fmean(sorted(times)[:-1]) if len(times) >= _FEWEST_TIMES else None
