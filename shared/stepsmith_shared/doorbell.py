"""The broker. A ring only says "look for work", so a lost, late or repeated one is harmless."""

import logging
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa
from celery import Celery
from kombu.connection import Connection
from kombu.exceptions import KombuError
from kombu.transport import sqlalchemy as sqlalchemy_transport
from redis import RedisError

from stepsmith_shared.errors import SetupError

log = logging.getLogger(__name__)

CLAIM_TASK = "stepsmith.claim"
BROKER_OUTAGE = (KombuError, RedisError, sa.exc.SQLAlchemyError, OSError)

# As a transport option, the interval would be passed on to `create_engine`, which refuses it.
sqlalchemy_transport.Transport.polling_interval = 0.2


def queue_for(route: str) -> str:
    return f"stepsmith.{route}"


class Doorbell:
    def __init__(self, broker_url: str) -> None:
        self._url, self._silent_until = broker_url, 0.0
        self.is_embedded = broker_url.startswith("sqla+sqlite:")
        try:
            if not (self.is_embedded or broker_url.startswith(("redis://", "rediss://"))):
                raise ValueError
            urlsplit(broker_url).port  # noqa: B018 (raises if a slash in the password cut the host off)
        except ValueError:  # its message can hold a part of the password
            raise SetupError(
                "STEPSMITH_BROKER_URL should be redis://[:PASSWORD@]HOST[:PORT][/DB], or rediss://"
            ) from None
        # Without these limits, publishing to a frozen Redis holds a request for half a minute.
        timeouts = {} if self.is_embedded else {"socket_timeout": 2, "socket_connect_timeout": 2}
        self.celery = Celery("stepsmith", broker=broker_url, set_as_current=False)
        self.celery.conf.update(
            task_default_queue=queue_for("auto"),
            accept_content=["json"],
            task_ignore_result=True,
            task_publish_retry=False,
            task_acks_late=False,  # a late acknowledgement would have long jobs delivered again
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options=timeouts,
        )
        if broker_url.startswith("rediss://"):  # kombu's default checks no certificate
            self.celery.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
        self._publishing = {**timeouts, "max_retries": 0}

    def ring(self, routes: Iterable[str]) -> None:
        """A broker that is down is no error: the job is stored, and is rung for again."""
        if time.monotonic() < self._silent_until:  # each try would hold one of the API's threads
            return
        try:
            with self.connected() as connection:
                for route in routes:
                    self.celery.send_task(CLAIM_TASK, queue=queue_for(route), connection=connection)
        except BROKER_OUTAGE as error:
            log.warning("Could not ring for a worker: %s", type(error).__name__)
            self._silent_until = time.monotonic() + 3

    def declare(self, routes: Iterable[str] = ("auto",)) -> None:
        """Reach the broker and declare these queues, or raise."""
        with self.connected() as connection:
            for route in routes:
                self.celery.amqp.queues[queue_for(route)](connection.default_channel).declare()

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        with self.celery.connection_for_write(transport_options=self._publishing) as connection:
            channel = connection.ensure_connection(max_retries=0).default_channel
            try:
                yield connection
            finally:
                if self.is_embedded:  # kombu leaves its session open, which drains the pool
                    channel.session.close()

    def forget_delivered(self) -> None:
        """The embedded broker only hides the messages that it has delivered."""
        if self.is_embedded:
            with self._embedded() as connection:
                connection.execute(sa.text("DELETE FROM kombu_message WHERE NOT visible"))

    def queues_beginning(self, prefix: str) -> list[str]:
        if self.is_embedded:
            with self._embedded() as connection:
                names = connection.scalars(sa.text("SELECT name FROM kombu_queue")).all()
            return [name for name in names if name.startswith(prefix)]
        with self.connected() as broker:
            channel: Any = broker.default_channel
            keys = channel.client.scan_iter(f"{prefix}*", count=1000)
            return [key.decode() for key in keys]

    def delete_queue(self, name: str) -> None:
        if not self.is_embedded:
            with self.connected() as broker:
                broker.default_channel.queue_purge(name)
            return
        orphans = "DELETE FROM kombu_message WHERE queue_id NOT IN (SELECT id FROM kombu_queue)"
        with self._embedded() as connection:
            connection.execute(sa.text("DELETE FROM kombu_queue WHERE name = :x"), {"x": name})
            connection.execute(sa.text(orphans))

    def _embedded(self) -> AbstractContextManager[sa.Connection]:
        return sa.create_engine(self._url.removeprefix("sqla+"), poolclass=sa.NullPool).begin()
