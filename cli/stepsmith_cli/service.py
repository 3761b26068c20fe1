"""The service on one machine: the API in this process, and workers beside it."""

import logging
import os
import signal
import time
from contextlib import ExitStack

from stepsmith_shared.backend import Backend
from stepsmith_shared.logs import log_to_stderr
from stepsmith_shared.settings import read_settings
from stepsmith_worker.gpus import chosen_gpus
from stepsmith_worker.slots import Slot, plan_slots, running_slots


def prepared_backend() -> Backend:
    os.umask(0o077)  # a home that was made before, and by someone else's rules, stays private too
    return Backend(read_settings()).prepare()


def slots_for(cpu_slots: int, gpus: str) -> list[Slot]:
    return plan_slots(cpu_slots, chosen_gpus(gpus))


def run_until_stopped(address: tuple[str, int] | None, slots: list[Slot]) -> None:
    log_to_stderr(logging.INFO)
    backend = prepared_backend()
    stop_signals: list[int] = []  # not an Event, whose lock a signal handler could deadlock on
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda number, _: stop_signals.append(number))
    with ExitStack() as running:
        if address:
            from stepsmith_api.server import serving

            url = running.enter_context(serving(backend, *address))
            print(f"stepsmith is serving on {url}", flush=True)
        else:
            backend.database.engine.dispose()  # the slots have their own connections
        running.enter_context(running_slots(slots))
        while not stop_signals:
            time.sleep(0.2)
