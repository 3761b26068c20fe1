"""One slot: `python -m stepsmith_worker SLOT LOG_LEVEL`. It stops when its stdin closes."""

import os
import signal
import socket
import sys

import psutil

from stepsmith.resources.families import installed_families
from stepsmith_shared.backend import Backend
from stepsmith_shared.ids import new_id
from stepsmith_shared.lifeline import when_asked_to_stop
from stepsmith_shared.logs import log_to_stderr
from stepsmith_shared.settings import read_settings
from stepsmith_shared.workers import Worker
from stepsmith_worker.app import run_worker
from stepsmith_worker.slots import Slot

slot = Slot.model_validate_json(sys.argv[1])
log_to_stderr(int(sys.argv[2]))
if slot.cores:
    os.sched_setaffinity(0, slot.cores)
when_asked_to_stop(lambda: os.kill(os.getpid(), signal.SIGTERM))
worker = Worker(
    id=new_id(),
    host=socket.gethostname(),
    pid=os.getpid(),
    device="gpu" if slot.gpu else "cpu",
    gpu=slot.gpu,
    threads=slot.threads,
    families=installed_families(),
    memory_bytes=psutil.virtual_memory().total,
)
run_worker(Backend(read_settings()), worker)
