"""A helper's side: do the leader's orders, and keep saying that it is there."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.board import Item
from stepsmith_shared.mail import LEADER, MOST_BYTES, Mail
from stepsmith_worker.team.messages import (
    PRESENCE_SECONDS,
    Answer,
    Order,
    Presence,
    packed,
    unpacked,
)

log = logging.getLogger(__name__)


class Helper:
    def __init__(
        self,
        mail: Mail,
        name: str,
        do: Callable[[str, NamedArrays, Item], Any],
        lanes: int,
        machine: str,
    ) -> None:
        self._mail, self._name, self._do = mail, name, do
        self._lanes, self._machine = lanes, machine
        self._pool = ThreadPoolExecutor(lanes, "order")
        self._unanswered: set[int] = set()
        self._phi_number, self._phi = -1, NamedArrays()

    def serve(self, until: threading.Event) -> None:
        threading.Thread(target=self._keep_present, args=[until], daemon=True).start()
        self._mail.listen(self._name, self._on_order, until)

    def _keep_present(self, until: threading.Event) -> None:
        while not until.is_set():
            orders = list(self._unanswered)
            presence = Presence(
                helper=self._name, lanes=self._lanes, machine=self._machine, orders=orders
            )
            self._mail.send(LEADER, presence.model_dump_json())
            until.wait(PRESENCE_SECONDS)

    def _on_order(self, body: bytes) -> None:
        order = Order.model_validate_json(body)
        if order.phi is not None:
            self._phi_number, self._phi = order.phi_number, unpacked(order.phi)
        if order.phi_number != self._phi_number:
            self._mail.send(LEADER, self._answer(order, refusal="lacks_phi"))
            return
        self._unanswered.add(order.number)
        self._pool.submit(self._carry_out, order, self._phi)

    def _carry_out(self, order: Order, phi: NamedArrays) -> None:
        began = time.perf_counter()
        try:
            result = packed(self._do(order.name, phi, unpacked(order.item)))
        except Exception as error:  # If the item is at fault, the leader will meet the same error.
            log.warning("Could not do an item of %s: %r", order.name, error)
            answer = self._answer(order, refusal="failed")
        else:
            answer = self._answer(order, result=result, seconds=time.perf_counter() - began)
        if len(answer) > MOST_BYTES:
            answer = self._answer(order, refusal="too_large")
        self._mail.send(LEADER, answer)
        self._unanswered.discard(order.number)

    def _answer(self, order: Order, **fields: Any) -> str:
        return Answer(helper=self._name, order=order.number, **fields).model_dump_json()
