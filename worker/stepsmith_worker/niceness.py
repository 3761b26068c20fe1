"""Training takes every core that it can get, and should not keep the API or a person waiting."""

import os
from contextlib import suppress
from pathlib import Path

_NICENESS = 7


def give_way_to_other_programs() -> None:
    """Call it before starting threads, which inherit the setting."""
    os.nice(_NICENESS)
    with suppress(OSError):  # Linux may share the cores out by session, and this one is its own.
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
