"""Tables in Markdown, printed row by row, so that a run that is cut short leaves what it has."""

import statistics
import time
from collections.abc import Callable

_WARM_UP_CALLS = 2


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def median_milliseconds(call: Callable[[], object], repeats: int) -> float:
    """`call` must wait for the device. A slow one is repeated less often."""
    seconds: list[float] = []
    while len(seconds) < _WARM_UP_CALLS + repeats and sum(seconds[_WARM_UP_CALLS:]) < 0.5:
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return 1e3 * statistics.median(seconds[_WARM_UP_CALLS:])
