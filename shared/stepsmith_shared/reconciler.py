"""Puts right what lost messages and dead workers leave behind. Any number may run at once."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE, now, outage_cause
from stepsmith_shared.jobs import oldest_queued
from stepsmith_shared.transitions import expire_leases

log = logging.getLogger(__name__)

_LONGEST_RING_INTERVAL = 30.0
_TIDY_INTERVAL = 600.0


class Reconciler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.interval = min(1.0, backend.settings.lease_seconds / 4)
        self._last_pass = self._grace_until = self._next_ring = self._next_tidy = -math.inf
        self._waiting: int | None = None
        self._ring_interval = self.interval

    def reconcile(self) -> None:
        settings, database = self._backend.settings, self._backend.database
        with database.read() as connection:
            clock = connection.execute(sa.select(now())).scalar_one()
            waiting = connection.scalar(oldest_queued())
        # After an outage or a laptop's sleep, healthy workers have had no chance to renew.
        if clock - self._last_pass > settings.lease_seconds:
            self._grace_until = clock + settings.lease_seconds
        self._last_pass = clock
        if clock >= self._grace_until:
            with database.write() as connection:
                for job in expire_leases(connection, settings.max_crashes):
                    log.warning("Job %s lost its worker, and is now %s", job.id, job.status)
        self._ring_with_back_off(waiting, clock)
        if clock >= self._next_tidy:
            self._next_tidy = clock + _TIDY_INTERVAL
            self._backend.doorbell.forget_delivered()

    def _ring_with_back_off(self, waiting: int | None, clock: float) -> None:
        if waiting != self._waiting:
            self._waiting, self._ring_interval, self._next_ring = waiting, self.interval, clock
        if waiting is not None and clock >= self._next_ring:
            self._backend.doorbell.ring()
            self._ring_interval = min(2 * self._ring_interval, _LONGEST_RING_INTERVAL)
            self._next_ring = clock + self._ring_interval


@contextmanager
def reconciling(backend: Backend) -> Iterator[None]:
    reconciler, done = Reconciler(backend), threading.Event()

    def keep_reconciling() -> None:
        while not done.wait(reconciler.interval):
            try:
                reconciler.reconcile()
            except OUTAGE as error:
                log.warning("Could not reconcile: %s", outage_cause(error))
            except Exception:  # the next pass must still come
                log.exception("Could not reconcile")

    threading.Thread(target=keep_reconciling, name="reconciler", daemon=True).start()
    try:
        yield
    finally:
        done.set()
