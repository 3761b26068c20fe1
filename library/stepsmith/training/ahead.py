"""Items of an evaluation that are begun before their results are asked for."""

import json
from collections.abc import Container, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Item, Threads


class Request(NamedTuple):
    whose: str
    """It tells the same items apart when they are run with different φ."""
    name: str
    phi: NamedArrays
    items: Sequence[Item]
    cost: float
    """Of all the items, in the journal's unit."""

    @property
    def keys(self) -> list[str]:
        """Checkpoints hold results under these."""
        return [json.dumps([self.whose, self.name, item], sort_keys=True) for item in self.items]

    def without(self, *known: Container[str]) -> "Request":
        pairs = zip(self.keys, self.items, strict=True)
        return self._replace(items=[x for key, x in pairs if not any(key in k for k in known)])


class Ahead:
    def __init__(self, executor: Threads) -> None:
        self._executor, self._batches = executor, ExitStack()
        self._arrived = SimpleQueue[tuple[str, Future[NamedArrays]]]()
        self.costs: dict[str, float] = {}
        """Of each item that has been begun, by its key."""

    def begin(
        self, requests: Iterable[Request], finished: Container[str], only_for_helpers: bool = False
    ) -> None:
        for request in requests:
            new = request.without(finished, self.costs)
            begun = self._executor.begun(new.name, new.phi, new.items, only_for_helpers)
            for key, answer in zip(new.keys, self._batches.enter_context(begun), strict=True):
                self.costs[key] = request.cost / len(request.items)
                answer.add_done_callback(partial(self._on_answer, key))

    def take_over(self) -> dict[str, NamedArrays]:
        """Returns what helpers have finished. From now on this process shares the rest."""
        finished = dict(self.next_answer() for _ in range(self._arrived.qsize()))
        self._executor.join_helpers()
        return finished

    def next_answer(self) -> tuple[str, NamedArrays]:
        """Waits for whichever item finishes next."""
        key, answer = self._arrived.get()
        return key, answer.result()

    def close(self) -> None:
        self._batches.close()
        self._arrived, self.costs = SimpleQueue(), {}

    def _on_answer(self, key: str, answer: Future[NamedArrays]) -> None:
        self._arrived.put((key, answer))
