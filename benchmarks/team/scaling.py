"""Two workers of one core each, against one: on a sweep, or on a single job. Linux only.

python -m benchmarks.team.scaling sweep
python -m benchmarks.team.scaling job    # the default optimizer job, with `workers: 2`
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import stepsmith
from benchmarks.support.environment import environment, quiet
from benchmarks.support.tiny import TINY_JOB, Parser
from tests.support.service import command, service
from tests.support.waiting import wait_until

SWEPT = {"task": {"kind": "sinusoid"}, "outer": {"steps": 3000, "meta_batch": 1}}
JOB = {"task": {"kind": "optimizer"}}


@contextmanager
def cluster(workers: int) -> Iterator[tuple[stepsmith.Client, Path]]:
    with environment(on_servers=True) as env, ExitStack() as stack:
        api = stack.enter_context(service(env, "api", **quiet(env)))
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            pinned = {"preexec_fn": lambda core=core: os.sched_setaffinity(0, [core])}
            stack.enter_context(command("worker", env=env, **pinned, **quiet(env)))
        client = stack.enter_context(stepsmith.Client(str(api.http.base_url)))
        wait_until(lambda: [each["threads"] for each in client.workers()] == [1] * workers)
        yield client, Path(env["STEPSMITH_HOME"])


def timed(workers: int, spec: dict, jobs: int) -> tuple[float, list]:
    """The seconds, and each job's φ and curves. A job may use all workers only if it is alone."""
    with cluster(workers) as (client, home):
        began, spec = time.monotonic(), spec | {"workers": workers if jobs == 1 else 1}
        sweep = client.wait_for_sweep(client.submit_sweep(spec, {"seed": range(jobs)}))
        seconds, ended = time.monotonic() - began, list(client.jobs())
        assert sweep["status"] == "succeeded", sweep["counts"]
        lines = client.logs(ended[0]).splitlines()
        print(*(x for x in lines if " for " in x or "elper" in x), sep="\n", flush=True)
        return seconds, [
            (client.download(job, home / "phi").read_bytes(), client.metrics(job)) for job in ended
        ]


if __name__ == "__main__":
    parser = Parser(__doc__, ["job"])
    parser.add_argument("what", choices=["sweep", "job"])
    args = parser.options()
    spec, jobs = (JOB, 1) if args.what == "job" else (SWEPT, 6)
    spec = SWEPT | TINY_JOB if args.tiny else spec
    (two, on_two), (one, on_one) = (timed(workers, spec, jobs) for workers in (2, 1))
    print(f"The {args.what}: {one:.1f} s on one worker, {two:.1f} s on two; {one / two:.2f}×")
    assert on_one == on_two, "φ or the curves differ"
