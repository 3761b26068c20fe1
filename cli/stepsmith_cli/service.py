"""The service on one machine: the API in this process, and a worker beside it."""

import logging
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from stepsmith_api.server import serving
from stepsmith_shared.backend import Backend
from stepsmith_shared.lifeline import ask_to_stop, start_child
from stepsmith_shared.settings import read_settings
from stepsmith_worker.outcome import STOP_SECONDS

log = logging.getLogger(__name__)


def prepared_backend() -> Backend:
    return Backend(read_settings()).prepare()


def serve_until_stopped(host: str, port: int, with_worker: bool) -> None:
    stop_signals: list[int] = []  # not an Event, whose lock a signal handler could deadlock on
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda number, _: stop_signals.append(number))
    with (
        serving(prepared_backend(), host, port) as url,
        local_worker() if with_worker else nullcontext(),
    ):
        print(f"stepsmith is serving on {url}", flush=True)
        while not stop_signals:
            time.sleep(0.1)


@contextmanager
def local_worker() -> Iterator[None]:
    """A worker process, started again if it dies. At the end, it hands its job back."""
    done = threading.Event()
    log_level = logging.getLogger("stepsmith_worker").getEffectiveLevel()

    def keep_alive() -> None:
        while not done.is_set():
            # Celery announces its shutdown on stdout; all that matters goes to stderr.
            with start_child(
                "stepsmith_worker", str(log_level), stdout=subprocess.DEVNULL
            ) as worker:
                while not done.wait(0.2) and worker.poll() is None:
                    pass
                ask_to_stop(worker)
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(STOP_SECONDS + 5)
                worker.kill()
            if not done.wait(1):
                log.warning("The worker exited with %d; starting another", worker.returncode)

    thread = threading.Thread(target=keep_alive, name="worker")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
