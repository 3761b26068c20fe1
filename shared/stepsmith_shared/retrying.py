"""Wait out an outage of the database or of storage."""

import logging
import math
from collections.abc import Callable
from typing import Any, TypeVar

import tenacity

log = logging.getLogger(__name__)

T = TypeVar("T")


def retried(
    action: Callable[[], T],
    may_pass: Callable[[BaseException], bool],
    describe: Callable[[BaseException], str],
    seconds: float = math.inf,
) -> T:
    """Try once a second. `describe` words the log's line, as an error itself may hold a secret."""

    def report(state: Any) -> None:
        log.warning("%s", describe(state.outcome.exception()))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(1),
        before_sleep=report,
        reraise=True,
    )(action)
