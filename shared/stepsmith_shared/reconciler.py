"""Puts right what lost messages and dead workers leave behind. Any number may run at once."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from stepsmith_shared import workers
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import now
from stepsmith_shared.giving_way import jobs_in_the_way
from stepsmith_shared.jobs import oldest_queued_by_route
from stepsmith_shared.leftovers import clean_what_is_due
from stepsmith_shared.mail import discard_old_mail
from stepsmith_shared.repeating import repeating
from stepsmith_shared.transitions import HAS_EXPIRED, ask_to_give_way, expire_leases

log = logging.getLogger(__name__)

_FIRST_RING_INTERVAL, _LONGEST_RING_INTERVAL = 1.0, 10.0
_TIDY_INTERVAL = 60.0


class _Rung(NamedTuple):
    job_number: int
    interval: float
    again_at: float


class Reconciler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._last_pass = self._grace_until = -math.inf
        self._rung: dict[str, _Rung] = {}

    def reconcile(self) -> None:
        settings, database = self._backend.settings, self._backend.database
        with database.read() as connection:
            status = sa.select(now(), sa.exists().where(HAS_EXPIRED))
            clock, has_expired = connection.execute(status).one()
            waiting = oldest_queued_by_route(connection)
            in_the_way = jobs_in_the_way(connection) if waiting else []
            # Busy workers look for more when they finish, so messages for them would only pile up.
            idle = workers.routes_taken_by(workers.idle_workers(connection) if waiting else [])
        # After an outage or a laptop's sleep, healthy workers have had no chance to renew.
        if clock - self._last_pass > settings.lease_seconds / 2:
            self._grace_until = clock + settings.lease_seconds
        self._last_pass = clock
        if has_expired and clock >= self._grace_until:
            with self._backend.disk.reserve_lent(), database.write() as connection:
                expired = expire_leases(connection, settings.max_crashes)
            for job in expired:
                log.warning("Job %s lost its worker, and is now %s", job.id, job.status)
        for job in in_the_way:
            with database.write() as connection:
                ask_to_give_way(connection, job)
        self._ring_with_back_off({route: waiting[route] for route in idle & waiting.keys()}, clock)

    def _ring_with_back_off(self, waiting: dict[str, int], clock: float) -> None:
        rung, due = {}, []
        for route, number in waiting.items():
            last = self._rung.get(route)
            if last is None or last.job_number != number:
                last = _Rung(number, _FIRST_RING_INTERVAL / 2, clock)
            if clock >= last.again_at:
                interval = min(2 * last.interval, _LONGEST_RING_INTERVAL)
                last = _Rung(number, interval, clock + interval)
                due.append(route)
            rung[route] = last
        self._rung = rung
        if due:
            self._backend.doorbell.ring(due)


def tidy(backend: Backend) -> None:
    backend.disk.keep_reserve()
    backend.doorbell.forget_delivered()
    discard_old_mail(backend)
    with backend.database.write() as connection:
        workers.forget_the_dead(connection)
    clean_what_is_due(backend.database, backend.storage)


@contextmanager
def reconciling(backend: Backend, at_least_every: float = math.inf) -> Iterator[None]:
    seconds = min(at_least_every, backend.settings.lease_seconds / 4)
    with (
        repeating("reconcile", Reconciler(backend).reconcile, seconds),
        repeating("tidy", lambda: tidy(backend), _TIDY_INTERVAL),
    ):
        yield
