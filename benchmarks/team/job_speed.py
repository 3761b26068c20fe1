"""Steps a second as a job that one stream follows, against `stepsmith.train`.

The two take turns, each in a new process. Each is timed over the last 20 s of 23 s of training.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import stepsmith
from benchmarks.team.setup import environment, quiet
from tests.support.service import service

ROUNDS, SECONDS, TIMED_SECONDS = 4, 23, 20
ENDLESS = {"steps": 1_000_000}
SPECS = {
    "few_shot on Omniglot": {
        "task": {"kind": "few_shot", "dataset": "omniglot"},
        "outer": ENDLESS | {"validate_every": 500},
    },
    "sinusoid": {"task": {"kind": "sinusoid"}, "outer": ENDLESS | {"validate_every": 1000}},
}
LOCAL = f"""
import json, os, sys, time, stepsmith
times = []
def on_step(step, points):
    times.append(time.monotonic())
    if times[-1] - times[0] > {SECONDS}:
        timed = [each for each in times if each > times[-1] - {TIMED_SECONDS}]
        print((len(timed) - 1) / (timed[-1] - timed[0]), flush=True)
        os._exit(0)
stepsmith.train(json.loads(sys.argv[1]), on_step=on_step)
"""


def in_process(spec: dict, env: dict[str, str]) -> float:
    command = [sys.executable, "-c", LOCAL, json.dumps(spec)]
    return float(subprocess.check_output(command, env=env, **quiet(env)))


def as_job(spec: dict, env: dict[str, str]) -> float:
    """A job's `steps_per_second` is its pace over the last 40 flushes, which are those 20 s."""
    with (
        service(env, **quiet(env)) as running,
        stepsmith.Client(str(running.http.base_url)) as client,
        ThreadPoolExecutor(1) as follower,
    ):
        job = client.submit(spec)
        stream = client.events(job)
        next(event for event in stream if event.name == "points")
        follower.submit(list, stream)
        time.sleep(SECONDS)
        pace = client.job(job)["steps_per_second"]
        client.cancel(job)
    return pace


if __name__ == "__main__":
    with environment(on_servers=False) as env:
        for name, spec in SPECS.items():
            pairs = [(as_job(spec, env), in_process(spec, env)) for _ in range(ROUNDS)]
            shown = ", ".join(f"{job:.1f}/{local:.1f}" for job, local in pairs)
            print(f"{name}: median {median(a / b for a, b in pairs):.1%} of {shown}", flush=True)
