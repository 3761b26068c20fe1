"""Steps a second as a job that one stream follows, against `stepsmith.train`.

A shared machine's speed drifts by more than the gap between the two. So both train at once, and
take turns of two seconds while the other's processes are frozen. They are timed on the same steps.
"""

import json
import sys
import threading
import time
from collections.abc import Iterable
from subprocess import PIPE

import psutil

import stepsmith
from benchmarks.support.environment import environment, quiet
from benchmarks.support.tiny import Parser
from tests.support.service import family_of, kill, service
from tests.support.specs import few_shot

TURN_SECONDS = 2
ENDLESS = {"steps": 1_000_000}
RUNS = {
    "few_shot on Omniglot": (
        {
            "task": {"kind": "few_shot", "dataset": "omniglot"},
            "outer": ENDLESS | {"validate_every": 500},
        },
        (550, 2050),
    ),
    "sinusoid": (
        {"task": {"kind": "sinusoid"}, "outer": ENDLESS | {"validate_every": 500}},
        (750, 9750),
    ),
}
"""Each spec, and the steps between which it is timed: after the first validation has compiled."""
TINY_RUNS = {
    "few_shot on digits": (few_shot(outer=ENDLESS), (10, 20)),
}
LOCAL = """
import json, sys, stepsmith
from benchmarks.support.worker_settings import use_worker_settings
def on_step(step, points):
    if step % 10 == 0:
        print(step, flush=True)
use_worker_settings(spec := json.loads(sys.argv[1]))
stepsmith.train(spec, on_step=on_step)
"""


class Side:
    """Processes with a clock that runs only in their turns."""

    def __init__(self, process: psutil.Process, steps: Iterable[int], span: tuple[int, int]):
        self._process, self._span = process, span
        self._earlier, self._since = 0.0, time.monotonic()
        self.marks: list[tuple[int, float]] = []
        self.follower = threading.Thread(target=self._follow, args=[steps], daemon=True)
        self.follower.start()

    def _follow(self, steps: Iterable[int]) -> None:
        for step in steps:
            if step >= self._span[0]:
                this_turn = time.monotonic() - self._since if self._since else 0
                self.marks.append((step, self._earlier + this_turn))

    def freeze(self) -> None:
        for each in family_of(self._process):
            each.suspend()
        self._earlier, self._since = self._earlier + time.monotonic() - self._since, None

    def wake(self) -> None:
        self._since = time.monotonic()
        for each in family_of(self._process):
            each.resume()

    def pace(self) -> float | None:
        for step, seconds in self.marks[1:]:
            if step >= self._span[1]:
                return (step - self.marks[0][0]) / (seconds - self.marks[0][1])
        return None


def paces(spec: dict, span: tuple[int, int], env: dict[str, str]) -> list[float]:
    command = [sys.executable, "-c", LOCAL, json.dumps(spec)]
    with (
        service(env, **quiet(env)) as running,
        stepsmith.Client(str(running.http.base_url)) as client,
        psutil.Popen(command, env=env, stdout=PIPE, **quiet(env)) as local,
    ):
        try:
            job = client.submit(spec)
            points = (event.data for event in client.events(job) if event.name == "points")
            steps = (each["loss"]["steps"][-1] for each in points)
            sides = [Side(running.process, steps, span), Side(local, map(int, local.stdout), span)]
            for side in sides:
                side.freeze()
            while not all(side.pace() for side in sides):
                for side in sides:
                    assert side.follower.is_alive(), "one side has stopped training"
                    side.wake()
                    time.sleep(TURN_SECONDS)
                    side.freeze()
        finally:
            kill(local)
        sides[0].wake()
        client.cancel(job)
        sides[0].follower.join()
    return [side.pace() for side in sides]


if __name__ == "__main__":
    runs = TINY_RUNS if Parser(__doc__).options().tiny else RUNS
    for name, (spec, span) in runs.items():
        with environment(on_servers=False) as env:
            job, local = paces(spec, span, env)
        print(
            f"{name}: {job:.1f} steps a second against {local:.1f}; {job / local:.1%}", flush=True
        )
