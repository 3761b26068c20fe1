"""200 open streams on two real jobs, while 50 clients submit 20 jobs each. Nothing is retried."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.support.environment import environment, quiet
from benchmarks.support.tiny import Parser
from tests.support.service import events, service
from tests.support.specs import few_shot
from tests.support.waiting import wait_until


def crowd(on_servers: bool, watchers: int, clients: int, submissions: int) -> None:
    with (
        environment(on_servers) as env,
        service(env, "serve", "--cpu-slots", "2", **quiet(env)) as running,
        httpx.Client(base_url=running.http.base_url, timeout=60, limits=httpx.Limits()) as http,
        ThreadPoolExecutor(watchers + clients) as pool,
    ):
        endless = {"task": {"kind": "few_shot", "dataset": "digits"}, "outer": {"steps": 1_000_000}}
        watched = [running.submit(endless | {"seed": seed}) for seed in range(2)]

        def follow(job_id: str) -> list[int]:
            parts = [data["series"] for name, _, data in events(http, job_id) if name == "points"]
            return [step for series in parts for step in series["loss"]["steps"]]

        def submit(_: int) -> list[float]:
            waits = []
            for _ in range(submissions):
                began = time.monotonic()
                http.post("/jobs", json=few_shot(device="gpu")).raise_for_status()  # it will wait
                waits.append(time.monotonic() - began)
            return waits

        streams = [(job_id, pool.submit(follow, job_id)) for job_id in watched * (watchers // 2)]
        try:
            wait_until(lambda: f"open_streams {watchers}" in http.get("/metrics").text)
            for job_id in watched:
                running.wait_for(job_id, lambda job: job["step"])
            waits = np.concatenate(list(pool.map(submit, range(clients))))
        finally:
            for job_id in watched:
                http.post(f"/jobs/{job_id}/cancel")
        last = {job_id: running.wait_for_end(job_id)["step"] for job_id in watched}
        whole = sum(steps.result() == list(range(1, last[job_id] + 1)) for job_id, steps in streams)
        queued = f"queue_depth {clients * submissions}" in http.get("/metrics").text
        print("On Postgres and Redis:" if on_servers else "Embedded:")
        print(f"  {whole} of {watchers} streams had each of {list(last.values())} points once")
        print(f"  all {len(waits)} jobs are queued: {queued}")
        print(f"  a submission took {np.median(waits):.2f} s in the median; most {waits.max():.2f}")


if __name__ == "__main__":
    watchers, clients, submissions = (4, 2, 2) if Parser(__doc__).options().tiny else (200, 50, 20)
    for on_servers in (False, True):
        crowd(on_servers, watchers, clients, submissions)
