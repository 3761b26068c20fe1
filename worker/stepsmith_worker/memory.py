"""Running out of memory should end the job that did it, and nothing else."""

import re
from contextlib import suppress
from pathlib import Path

import psutil


def volunteer_for_the_oom_killer(is_helper: bool = False) -> None:
    """A helper goes before a training process, since its loss fails no job."""
    with suppress(OSError):  # Linux only
        Path("/proc/self/oom_score_adj").write_text("1000" if is_helper else "750")


def oom_kills() -> int:
    """By this machine's kernel so far, for any limit."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def used_gib(pid: int) -> float:
    with suppress(psutil.NoSuchProcess):
        return float(psutil.Process(pid).memory_info().rss / 2**30)
    return 0.0
