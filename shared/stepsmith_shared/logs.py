"""The log of a service process. A job's own log is `job_log`."""

import logging


def log_to_stderr(worker_level: int) -> None:
    """Warnings from everything, and from `worker_level` up, what the worker does."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("stepsmith_worker").setLevel(worker_level)
