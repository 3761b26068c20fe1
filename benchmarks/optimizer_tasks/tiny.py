"""The suites at their smallest, for `--tiny`."""

from dataclasses import replace

import numpy as np

from . import development
from .parts import Task

_CHEAPEST = next(task for task in development.TASKS if task.name == "Friedman regression")
TASKS = [replace(_CHEAPEST, steps=8)]
"""Compiling the optimizers takes seconds for each task, so only this one is trained."""


def try_each(tasks: list[Task]) -> None:
    """Load each task's data, build its model, and score one batch."""
    for task in tasks:
        (x, y), _ = task.data()
        loss = float(task.loss(y[: task.batch_size], task.model()(x[: task.batch_size])))
        assert np.isfinite(loss), f"the first loss of {task.name} is {loss}"
        print(f"{task.name}: the first loss is {loss:.3g}", flush=True)
