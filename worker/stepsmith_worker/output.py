"""Reading what a child process prints."""

import re
import threading
from collections.abc import Callable, Iterable

_GREETINGS = re.compile(r"absl::InitializeLog|oneDNN custom operations are on")
"""What TensorFlow prints on every import, whatever its log level."""


def follow(stream: Iterable[str], on_line: Callable[[str], None]) -> threading.Thread:
    def read() -> None:
        for line in stream:
            on_line(line.rstrip("\n"))

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread


def is_news(line: str) -> bool:
    return not _GREETINGS.search(line)
