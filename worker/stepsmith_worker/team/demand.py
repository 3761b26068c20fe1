"""Which items pay for the trip to a helper, and how many helpers a job could keep busy."""

import math
from collections import deque
from collections.abc import Container

from stepsmith.core.board import Batch, Board

LOOK_SECONDS = 0.25
_TRIPS_IN_AN_ITEM = 5
_BYTES_A_SECOND = 10e6
"""Of φ, which has to be encoded, sent and decoded, and may come back as a gradient."""
_MEMORY_SECONDS, _NEED_SECONDS = 120, 3
"""A helper is wanted if there was work for it for the second of these, within the first."""


class Demand:
    def __init__(self, board: Board, trip_seconds: float, timed_work: Container[str] = ()) -> None:
        self._board, self._trip_seconds, self._timed_work = board, trip_seconds, timed_work
        self._needs = deque[int](maxlen=round(_MEMORY_SECONDS / LOOK_SECONDS))
        self.too_large: set[str] = set()
        """The names of work whose messages have not fitted."""

    def pays(self, batch: Batch) -> bool:
        """Work that has not been timed yet is taken to."""
        if batch.name in self.too_large:
            return False
        if (seconds := self._board.usual_seconds(batch.name)) is None:
            return True
        size = sum(4 * math.prod(array.shape) for array in batch.phi.values())
        return bool(seconds > _TRIPS_IN_AN_ITEM * self._trip_seconds + size / _BYTES_A_SECOND)

    def look(self) -> int:
        """The number of helpers that are wanted. Call it every `LOOK_SECONDS`."""
        batches, lanes = self._board.batches, self._board.own_lanes
        theirs = math.ceil(sum(map(self._left_to_helpers, batches)) / lanes)
        shared = math.ceil(sum(map(self._lendable, batches)) / lanes)
        self._needs.append(theirs + max(shared - 1, 0))
        lasting = sorted(self._needs, reverse=True)[round(_NEED_SECONDS / LOOK_SECONDS) :]
        return max([theirs, *lasting[:1]])

    def _left_to_helpers(self, batch: Batch) -> int:
        """Such items are known to be long, so helpers are wanted for them at once.

        Timed work does not count, because a helper on another kind of machine may not take it.
        """
        if not batch.only_for_helpers or batch.name in self._timed_work or not self.pays(batch):
            return 0
        return sum(each.may_travel and not each.answer.done() for each in batch.tickets)

    def _lendable(self, batch: Batch) -> int:
        """Nothing counts while the first item of new work may only be compiling."""
        tickets = [] if batch.only_for_helpers else batch.tickets
        unfinished = sum(not each.answer.done() for each in tickets)
        is_known = unfinished < len(tickets) or self._board.usual_seconds(batch.name) is not None
        return unfinished if is_known and self.pays(batch) else 0
