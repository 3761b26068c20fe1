"""A machine's slots, each a process that trains one job at a time, on a GPU or a share of cores."""

import logging
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import joblib
from pydantic import BaseModel

from stepsmith_shared.errors import SetupError
from stepsmith_shared.lifeline import ask_to_stop, start_child
from stepsmith_worker.outcome import STOP_SECONDS

log = logging.getLogger(__name__)


class Slot(BaseModel):
    gpu: str | None
    """As `CUDA_VISIBLE_DEVICES` names it."""
    threads: int
    cores: list[int] | None
    """None leaves the choice to the system."""

    @property
    def environment(self) -> dict[str, str]:
        """The last of the counts is what `joblib.cpu_count` gives, and so the tasks run at once."""
        counts = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "LOKY_MAX_CPU_COUNT")
        return dict.fromkeys(counts, str(self.threads)) | {"CUDA_VISIBLE_DEVICES": self.gpu or "-1"}


def plan_slots(cpu_slots: int, gpus: Sequence[str]) -> list[Slot]:
    """CPU slots split the cores. A GPU slot mostly waits for its GPU, and shares them."""
    if not cpu_slots and not gpus:
        raise SetupError("TensorFlow sees no GPU here, and there is no CPU slot")
    usable = joblib.cpu_count()  # heeds a container's quota
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    slots = [Slot(gpu=gpu, threads=max(1, usable // len(gpus)), cores=None) for gpu in gpus]
    for number in range(cpu_slots):
        # Equal shares, as a job repeats bit for bit only at the same thread count.
        threads = max(1, usable // cpu_slots)
        can_pin = 1 < cpu_slots <= usable == len(allowed)
        cores = allowed[number * threads : (number + 1) * threads] if can_pin else None
        slots.append(Slot(gpu=None, threads=threads, cores=cores))
    return slots


@contextmanager
def running_slots(slots: Sequence[Slot]) -> Iterator[None]:
    """A slot that dies is started again. At the end, each hands its job back."""
    done = threading.Event()
    threads = [threading.Thread(target=_keep_alive, args=(slot, done)) for slot in slots]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def _keep_alive(slot: Slot, done: threading.Event) -> None:
    arguments = slot.model_dump_json(), str(log.getEffectiveLevel())
    # Celery announces its shutdown on stdout; all that matters goes to stderr.
    options = {"stdout": subprocess.DEVNULL, "env": os.environ | slot.environment}
    while not done.is_set():
        with start_child("stepsmith_worker", *arguments, **options) as process:
            while not done.wait(0.5) and process.poll() is None:
                pass
            ask_to_stop(process)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS + 2)
            process.kill()
        if not done.wait(1):
            log.warning("A worker exited with %d; starting another", process.returncode)
