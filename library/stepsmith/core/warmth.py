"""Which workers have compiled which programs. An item should not be compiled for twice in vain."""

from collections import defaultdict
from collections.abc import Hashable

_UNKNOWN_COMPILING_SECONDS = 20.0


class Warmth:
    """A worker takes on another's program once waiting for that one has cost as much as compiling.

    So an evaluation compiles most programs once, and a long training still finds its balance.
    """

    def __init__(self) -> None:
        self._holders = defaultdict[Hashable, set[str]](set)
        self._first_seconds: dict[Hashable, float] = {}
        self._lost_seconds = defaultdict[Hashable, float](float)

    def holders(self, program: Hashable) -> set[str]:
        return self._holders.get(program, set())

    def allows(self, worker: str, program: Hashable, waited_seconds: float) -> bool:
        if worker in (holders := self.holders(program)) or not holders:
            return True
        cost = self._first_seconds.get(program, _UNKNOWN_COMPILING_SECONDS)
        return self._lost_seconds[program] + waited_seconds >= cost

    def on_taken(self, worker: str, program: Hashable) -> None:
        if program is not None and worker not in self._holders[program]:
            self._holders[program].add(worker)
            self._lost_seconds[program] = 0.0

    def on_finished(self, program: Hashable, seconds: float, waited_seconds: float) -> None:
        self._first_seconds.setdefault(program, seconds)
        self._lost_seconds[program] += min(seconds, waited_seconds)

    def forget(self, worker: str) -> None:
        for holders in self._holders.values():
            holders.discard(worker)
