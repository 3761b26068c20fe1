"""Messages between an attempt's leader and its helpers, on the broker. Any of them may be lost."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import sqlalchemy as sa
from kombu.entity import Queue
from kombu.messaging import Producer

from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE
from stepsmith_shared.doorbell import BROKER_OUTAGE, Doorbell
from stepsmith_shared.tables import jobs

log = logging.getLogger(__name__)

LEADER = "leader"
MOST_BYTES = 8 * 2**20
"""Of a message."""
_PREFIX = "stepsmith-mail."
_EMBEDDED_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1.0


class Mail:
    """Each member has an inbox, whose name holds the attempt. So no other attempt reads it."""

    def __init__(self, doorbell: Doorbell, job_id: str, attempt: int) -> None:
        self._doorbell, self._prefix = doorbell, f"{_PREFIX}{job_id}.{attempt}."
        self.trip_seconds = 2 * _EMBEDDED_POLL_SECONDS if doorbell.is_embedded else 0.004
        """About what a small message and its answer take."""
        self._sending, self._connection = threading.Lock(), ExitStack()
        self._producer: Producer | None = None
        self._silent_until = 0.0

    def send(self, member: str, body: str) -> bool:
        """Whether the broker took it."""
        with self._sending:
            if time.monotonic() < self._silent_until:
                return False
            try:
                if self._producer is None:
                    self._producer = Producer(
                        self._connection.enter_context(self._doorbell.connected())
                    )
                self._producer.publish(body, self._prefix + member, content_type="application/json")
            except BROKER_OUTAGE as error:
                log.debug("Could not send a message: %s", type(error).__name__)
                self._producer, self._silent_until = None, time.monotonic() + _RETRY_SECONDS
                with suppress(*BROKER_OUTAGE):
                    self._connection.close()
                return False
            return True

    def listen(self, member: str, on_body: Callable[[bytes], None], until: threading.Event) -> None:
        """It goes on through outages of the broker."""
        while not until.is_set():
            try:
                self._consume(Queue(self._prefix + member), on_body, until)
            except BROKER_OUTAGE as error:
                log.debug("Could not receive messages: %s", type(error).__name__)
                until.wait(_RETRY_SECONDS)

    def _consume(
        self, inbox: Queue, on_body: Callable[[bytes], None], until: threading.Event
    ) -> None:
        with self._doorbell.connected() as connection:
            if self._doorbell.is_embedded:
                connection.transport.polling_interval = _EMBEDDED_POLL_SECONDS
            with connection.Consumer(inbox, no_ack=True, on_message=lambda x: on_body(x.body)):
                tidied = time.monotonic()
                while not until.is_set():
                    with suppress(TimeoutError):
                        connection.drain_events(timeout=1)
                    if time.monotonic() > tidied + 5:
                        tidied = time.monotonic()
                        self._doorbell.forget_delivered()


def discard_old_mail(backend: Backend) -> None:
    """That of attempts which have ended. Whatever an outage leaves is found the next time."""
    with suppress(*BROKER_OUTAGE, *OUTAGE):
        # The inboxes are listed first, so each is of an attempt that the query can know.
        if not (inboxes := backend.doorbell.queues_beginning(_PREFIX)):
            return
        with backend.database.read() as connection:
            running = sa.select(jobs.c.id, jobs.c.attempt).where(jobs.c.status == "running")
            in_use = tuple(f"{_PREFIX}{job}.{n}." for job, n in connection.execute(running))
        for inbox in inboxes:
            if not inbox.startswith(in_use):
                backend.doorbell.delete_queue(inbox)
