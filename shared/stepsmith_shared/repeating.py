"""Work that a thread repeats for as long as a `with` block lasts."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stepsmith_shared.database import OUTAGE, outage_cause

log = logging.getLogger(__name__)


@contextmanager
def repeating(purpose: str, action: Callable[[], None], seconds: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except OUTAGE as error:
                log.warning("Could not %s: %s", purpose, outage_cause(error))
            except Exception:  # the next turn must still come
                log.exception("Could not %s", purpose)

    thread = threading.Thread(target=repeat, name=purpose, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(0.5)  # for a turn under way; one that hangs must not hold up a shutdown
