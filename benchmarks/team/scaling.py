"""A sweep on two workers of one core each, against one. Linux only."""

import os
import time
from contextlib import ExitStack

import stepsmith
from benchmarks.support.environment import environment, quiet
from benchmarks.support.tiny import TINY_JOB, Parser
from tests.support.service import command, service
from tests.support.waiting import wait_until

SPEC = {"task": {"kind": "sinusoid"}, "outer": {"steps": 3000, "meta_batch": 1}}


def sweep_seconds(workers: int, spec: dict, jobs: int) -> float:
    with environment(on_servers=True) as env, ExitStack() as stack:
        api = stack.enter_context(service(env, "api", **quiet(env)))
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            pinned = {"preexec_fn": lambda core=core: os.sched_setaffinity(0, [core])}
            stack.enter_context(command("worker", env=env, **pinned, **quiet(env)))
        client = stack.enter_context(stepsmith.Client(str(api.http.base_url)))
        wait_until(lambda: [each["threads"] for each in client.workers()] == [1] * workers)
        began = time.monotonic()
        sweep = client.wait_for_sweep(client.submit_sweep(spec, {"seed": range(jobs)}))
        assert sweep["status"] == "succeeded", sweep["counts"]
        return time.monotonic() - began


if __name__ == "__main__":
    spec, jobs = (SPEC | TINY_JOB, 2) if Parser(__doc__).options().tiny else (SPEC, 6)
    one, two = (sweep_seconds(workers, spec, jobs) for workers in (1, 2))
    print(f"{jobs} jobs: {one:.1f} s on one worker, {two:.1f} s on two; {one / two:.2f}×")
