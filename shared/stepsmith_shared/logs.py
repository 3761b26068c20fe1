"""The log of a service process. A job's own log is `job_log`."""

import logging


def log_to_stderr(level: int) -> None:
    """Warnings from everything, and from `level` up, what the service does."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z"
    )
    for package in ("stepsmith_api", "stepsmith_worker"):
        logging.getLogger(package).setLevel(level)
