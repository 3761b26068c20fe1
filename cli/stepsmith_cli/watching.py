"""Follow a job or a sweep on a server, to its end."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from stepsmith.client import Client, Job, Sweep
from stepsmith.errors import ServiceError
from stepsmith.status import ENDED
from stepsmith_cli.listings import print_ranking, time_left
from stepsmith_cli.results import EVALUATING, print_result
from stepsmith_cli.terminal import byte_progress, counted_progress, warn

_RECENT_STEPS = 20


def watch_job(client: Client, job: Job, download: Path | None, as_json: bool = False) -> None:
    steps = job["spec"]["outer"]["steps"]
    with _goes_on(job["id"]), counted_progress("steps", steps) as show:

        def update(job: Job) -> None:
            after = max(0, job["step"] - _RECENT_STEPS)
            recent = client.metrics(job, ["loss"], after)["loss"]["values"]
            details = [f"loss {fmean(recent):.3g}" if recent else "", time_left(job)]
            show(job["step"], _stage(job), ", ".join(filter(None, details)))

        job = client.wait(job, update)
    result = client.result(job) if job["status"] == "succeeded" else None
    if as_json:
        print(json.dumps({**job, "result": result and json.loads(result.model_dump_json())}))
    if not result:
        cause = f": {job['error']['message']}" if job["error"] else ""
        raise ServiceError(f"job {job['id']} ended as {job['status']}{cause}")
    if not as_json:
        print_result(result)
    if download:
        with byte_progress("downloading") as show_bytes:
            client.download(job, download, on_progress=show_bytes)
        warn(f"φ is in {download}")


def watch_sweep(client: Client, sweep: Sweep, as_json: bool) -> None:
    with _goes_on(sweep["id"]), counted_progress("jobs", sum(sweep["counts"].values())) as show:

        def update(sweep: Sweep) -> None:
            counts = sweep["counts"]
            detail = ", ".join(f"{count} {status}" for status, count in counts.items())
            show(sum(counts.get(status, 0) for status in ENDED), sweep["status"], detail)

        sweep = client.wait_for_sweep(sweep, update)
    if as_json:
        print(json.dumps(sweep))
    else:
        print_ranking(sweep)
    if (status := sweep["status"]) != "succeeded":
        raise ServiceError(f"sweep {sweep['id']} has {sweep['counts'][status]} {status} jobs")


def _stage(job: Job) -> str:
    if job["waiting_for"]:
        return f"waiting for {job['waiting_for']}"
    if job["status"] != "running":
        return job["status"]
    if job["step"] == job["spec"]["outer"]["steps"]:
        return EVALUATING
    return "training" if job["step"] else "starting"


@contextmanager
def _goes_on(name: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        warn(f"This stops only the watching. See `stepsmith watch {name}`, or `cancel`.")
        raise
