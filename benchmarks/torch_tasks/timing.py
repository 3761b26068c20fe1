"""What each entrant's start and steps cost by the clock. It needs an idle machine."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stepsmith.spec.tensor_lstm import Design

from .contest import SEEDS, YARDSTICK
from .entrants import Entrant
from .store import Store
from .training import Task, Training

_KEY = "timing"
_TURN_STEPS = Design().review_every
"""φ does extra work every few steps, and a turn holds whole rounds of that."""
_TIMED_SHARE = 1 / 6


class Timing(NamedTuple):
    start_up: float
    """Importing the optimizer's package, loading φ, building the optimizer, and the first step."""
    step: float

    def seconds_for(self, steps: float) -> float:
        return self.start_up + (steps - 1) * self.step


def cold_starts(names: list[str], weights: str | None, turns: int) -> dict[str, float]:
    module = f"{__package__}.cold_start"
    path = str(Path(weights).absolute()) if weights else ""
    command = [sys.executable, "-m", module, path, str(turns), *names]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _started(task: Task, entrant: Entrant) -> tuple[float, Callable[[int], None]]:
    """The seconds up to the end of the first step, and the means to take more steps."""
    training = Training(task, SEEDS[0])
    settings = {"rate": task.first_rate} if entrant.momenta else {}
    began = time.perf_counter()
    advance = partial(training.advance, entrant.build(training.model, task.steps, **settings))
    advance(1)
    return time.perf_counter() - began, advance


def measure(tasks: list[Task], entrants: dict[str, Entrant], cold: dict, store: Store) -> None:
    """The entrants take turns through the first part of a run, each on its own model."""
    for entrant in entrants.values():
        _started(tasks[0], entrant)  # The imports are in `cold` already.
    for task in tasks:
        _started(task, entrants[YARDSTICK])  # The model's own first step is no optimizer's cost.
        started = {name: _started(task, entrant) for name, entrant in entrants.items()}
        turns = max(1, round(_TIMED_SHARE * task.steps / _TURN_STEPS))
        step = dict.fromkeys(entrants, 0.0)
        for _ in range(turns):
            for name, (_, advance) in started.items():
                step[name] += _seconds(partial(advance, _TURN_STEPS)) / (turns * _TURN_STEPS)
        found = {name: Timing(cold[name] + started[name][0], step[name]) for name in entrants}
        store.put(task.name, _KEY, found)
        print(f"{task.name}: timed", file=sys.stderr)


def stored(task: Task, store: Store) -> dict[str, Timing]:
    return {name: Timing(*each) for name, each in store.read(task.name, _KEY).items()}
