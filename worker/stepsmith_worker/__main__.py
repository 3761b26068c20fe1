"""The worker that `stepsmith serve` starts. It stops when its parent closes stdin, or dies."""

import os
import signal
import sys

from stepsmith_shared.backend import Backend
from stepsmith_shared.lifeline import when_asked_to_stop
from stepsmith_shared.logs import log_to_stderr
from stepsmith_shared.settings import read_settings
from stepsmith_worker.app import run_worker

log_to_stderr(int(sys.argv[1]))
when_asked_to_stop(lambda: os.kill(os.getpid(), signal.SIGTERM))
run_worker(Backend(read_settings()))
