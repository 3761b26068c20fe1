"""An evaluation's finished work: it says how much is left, and is not done again after a stop."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Executor, Item
from stepsmith.core.progress import OnProgress
from stepsmith.training.ahead import Ahead, Request


class Journal:
    """Costs are in any unit, as long as those of one evaluation are roughly in proportion."""

    def __init__(
        self,
        executor: Executor,
        ahead: Ahead,
        finished: dict[str, NamedArrays],
        on_progress: OnProgress,
    ) -> None:
        self.executor, self._finished, self._on_progress = executor, finished, on_progress
        self._ahead = ahead
        self._total = self._limit = 1.0
        finished.update(early := ahead.take_over())
        self._spent, self._spent_working = sum((ahead.costs[key] for key in early), 0.0), 0.0
        self._began = time.monotonic()

    def expect(self, cost: float) -> None:
        self._total = self._limit = cost

    @contextmanager
    def budget(self, cost: float) -> Iterator[None]:
        """For work of unknown length, such as a search. It counts as exactly this much."""
        self._limit = min(self._spent + cost, self._total)
        yield
        self._spent, self._limit = self._limit, self._total

    def begin(self, requests: Iterable[Request]) -> None:
        """Of those that `run` will get one by one. No lane then waits between them."""
        self._ahead.begin(requests, self._finished)

    def run(
        self, whose: str, name: str, phi: NamedArrays, items: Sequence[Item], cost: float
    ) -> list[NamedArrays]:
        request, begun = Request(whose, name, phi, items, cost), self._ahead.costs
        keys, missing = request.keys, request.without(self._finished, begun)
        results = self.executor.map(name, phi, missing.items)
        if not keys:
            self._spend(cost)
        for key in keys:
            if key in begun:
                while key not in self._finished:  # Others may finish first, and are saved too.
                    arrived, result = self._ahead.next_answer()
                    self._record(arrived, result, begun[arrived])
            elif key in self._finished:
                self._spend(cost / len(keys))
            else:
                self._record(key, next(results), cost / len(keys))
        return [self._finished[key] for key in keys]

    def _spend(self, cost: float) -> None:
        self._spent = min(self._spent + cost, self._limit)

    def _record(self, key: str, result: NamedArrays, cost: float) -> None:
        self._finished[key] = result
        self._spend(cost)
        self._spent_working += cost
        pace = (time.monotonic() - self._began) / self._spent_working
        self._on_progress(self._spent / self._total, pace * (self._total - self._spent))
