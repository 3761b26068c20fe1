"""The leader's side: lend out the executor's items, and take back those that are lost or late."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.board import Batch, Ticket
from stepsmith.core.executor import Threads
from stepsmith_shared.mail import LEADER, MOST_BYTES, Mail
from stepsmith_worker.team.demand import LOOK_SECONDS, Demand
from stepsmith_worker.team.messages import (
    PRESENCE_SECONDS,
    Answer,
    Order,
    Presence,
    from_a_helper,
    packed,
    unpacked,
)

log = logging.getLogger("stepsmith.job")

_SILENCE_SECONDS = 5 * PRESENCE_SECONDS
_LATE_FACTOR, _LATE_MARGIN_SECONDS = 3, 0.5
_MOST_PATIENCE_SECONDS = 20
"""It can be short, because only an idle lane repeats a late item, and it stops at an answer."""
_REST_AFTER_FAILING_SECONDS = 30


class _Loan(NamedTuple):
    ticket: Ticket
    sent_at: float


class _Parcel(NamedTuple):
    number: int
    phi: NamedArrays | None
    content: Any


@dataclass
class _Member:
    """A helper, as the leader knows it."""

    presence: Presence
    heard_at: float
    loans: dict[int, _Loan] = field(default_factory=dict)
    """By the order's number. One that has been taken back still fills its lane."""
    phi_number: int | None = None
    rests_until: float = 0.0


class Leader:
    """One thread does all that is here. The executor's own threads never wait for it."""

    def __init__(
        self,
        mail: Mail,
        executor: Threads,
        machine: str,
        timed_work: Collection[str],
        on_wanted: Callable[[int], None],
    ) -> None:
        self._mail, self._executor, self._board = mail, executor, executor.board
        self._machine, self._timed_work, self._on_wanted = machine, timed_work, on_wanted
        self._demand, self._wanted = Demand(self._board, mail.trip_seconds, timed_work), 0
        self._events = queue.SimpleQueue[Presence | Answer | None]()
        self._members: dict[str, _Member] = {}
        self._numbers, self._parcel = count(), _Parcel(-1, None, None)
        self.answered = 0

    @contextmanager
    def leading(self) -> Iterator[None]:
        done = threading.Event()

        def on_body(body: bytes) -> None:
            self._events.put(from_a_helper(body))

        for duty in (partial(self._mail.listen, LEADER, on_body), self._lead):
            threading.Thread(target=duty, args=[done], daemon=True).start()
        self._executor.on_posted = lambda: self._events.put(None) if self._members else None
        try:
            yield
        finally:
            done.set()
            log.info("Helpers did %d work items", self.answered)

    def _lead(self, until: threading.Event) -> None:
        next_look = 0.0
        try:
            while not until.is_set():
                with suppress(queue.Empty):
                    self._on_event(self._events.get(timeout=LOOK_SECONDS))
                if time.monotonic() >= next_look:
                    next_look = time.monotonic() + LOOK_SECONDS
                    self._look_around()
                for member in self._members.values():
                    self._fill_lanes(member)
        except Exception:  # The job needs no helpers to finish.
            log.exception("Going on without helpers")
            self._on_wanted(0)
        for name in list(self._members):
            self._dismiss(name)

    def _on_event(self, event: Presence | Answer | None) -> None:
        if isinstance(event, Presence):
            self._on_presence(event)
        elif event and (member := self._members.get(event.helper)):
            self._on_answer(member, event)

    def _on_presence(self, presence: Presence) -> None:
        now = time.monotonic()
        if not (member := self._members.get(presence.helper)):
            member = self._members[presence.helper] = _Member(presence, now)
            self._board.lanes += presence.lanes
            log.info("Helper %s has joined", presence.helper)
            if presence.machine != self._machine:
                log.info("Its processor, threads or libraries differ, so the last bits may too")
        member.heard_at = now
        for number, loan in list(member.loans.items()):
            if number not in presence.orders and now - loan.sent_at > _SILENCE_SECONDS:
                self._executor.take_back(member.loans.pop(number).ticket)

    def _on_answer(self, member: _Member, answer: Answer) -> None:
        if not (loan := member.loans.get(answer.order)):
            return
        match answer.refusal:
            case None:
                self.answered += not loan.ticket.answer.done()
                self._board.settle(loan.ticket, unpacked(answer.result), answer.seconds)
            case "lacks_phi":
                member.phi_number = None
            case "too_large":
                self._keep_here(loan.ticket.batch)
            case "failed":
                member.rests_until = time.monotonic() + _REST_AFTER_FAILING_SECONDS
        del member.loans[answer.order]
        if answer.refusal:
            self._executor.take_back(loan.ticket)

    def _look_around(self) -> None:
        now = time.monotonic()
        for name, member in list(self._members.items()):
            if now - member.heard_at > _SILENCE_SECONDS:
                log.info("Helper %s has left", name)
                self._dismiss(name)
            for ticket, sent_at in member.loans.values():
                is_awaited = ticket.may_travel and not ticket.batch.only_for_helpers
                if is_awaited and now - sent_at > self._patience(ticket):
                    self._executor.take_back(ticket, is_lost=False)
        if self._members:  # An item that was left to a helper may have waited long enough.
            self._executor.wake()
        if (wanted := self._demand.look()) != self._wanted:
            self._wanted = wanted
            self._on_wanted(wanted)

    def _patience(self, ticket: Ticket) -> float:
        usual = self._board.usual_seconds
        seconds = usual(ticket.kind) or usual(ticket.batch.name) or _MOST_PATIENCE_SECONDS
        return min(_LATE_FACTOR * seconds + _LATE_MARGIN_SECONDS, _MOST_PATIENCE_SECONDS)

    def _dismiss(self, name: str) -> None:
        member = self._members.pop(name)
        self._board.lanes -= member.presence.lanes
        self._board.forget(name)
        for loan in member.loans.values():
            self._executor.take_back(loan.ticket)
        self._executor.wake(self._board.own_lanes)

    def _fill_lanes(self, member: _Member) -> None:
        if len(member.loans) >= member.presence.lanes or time.monotonic() < member.rests_until:
            return
        name, pays = member.presence.helper, cache(self._demand.pays)

        def suits(ticket: Ticket) -> bool:
            work = ticket.batch.name
            is_fair = work not in self._timed_work or member.presence.machine == self._machine
            if not (ticket.may_travel and is_fair) or work in self._demand.too_large:
                return False
            return pays(ticket.batch) or self._board.is_compiled_only_elsewhere(ticket)

        while len(member.loans) < member.presence.lanes and (
            ticket := self._board.take(name, suits)
        ):
            number = next(self._numbers)
            member.loans[number] = _Loan(ticket, time.monotonic())
            if not self._send(member, number, ticket):
                self._executor.take_back(member.loans.pop(number).ticket)
                return

    def _send(self, member: _Member, number: int, ticket: Ticket) -> bool:
        batch = ticket.batch
        if self._parcel.phi is not batch.phi:
            self._parcel = _Parcel(number, batch.phi, packed(batch.phi))
        body = Order(
            number=number,
            name=batch.name,
            item=packed(ticket.item),
            phi_number=self._parcel.number,
            phi=None if member.phi_number == self._parcel.number else self._parcel.content,
        ).model_dump_json()
        if len(body) > MOST_BYTES:
            self._keep_here(batch)
        elif self._mail.send(member.presence.helper, body):
            member.phi_number = self._parcel.number
            return True
        return False

    def _keep_here(self, batch: Batch) -> None:
        log.info("The items of %s are too large to send, and stay on this worker", batch.name)
        self._demand.too_large.add(batch.name)
