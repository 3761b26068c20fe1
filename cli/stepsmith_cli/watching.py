"""Follow a job or a sweep on a server, to its end."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from stepsmith.client import Client, Job, Sweep
from stepsmith.core.progress import time_left
from stepsmith.errors import ServiceError
from stepsmith.formats.status import ENDED
from stepsmith_cli.listings import activity, print_ranking
from stepsmith_cli.results import print_result
from stepsmith_cli.terminal import RunProgress, byte_progress, counted_progress, warn

_RECENT_STEPS = 20


def watch_job(client: Client, job: Job, download: Path | None, as_json: bool = False) -> None:
    with _goes_on(job["id"]), _JobProgress(client) as progress:
        job = client.wait(job, progress.show)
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


class _JobProgress(RunProgress):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    def show(self, job: Job) -> None:
        stage, steps = activity(job) or job["status"], job["spec"]["outer"]["steps"]
        left = job["seconds_left"]
        if job["phase"] == "computing_features":
            self.share("computing_features", stage, job["features_progress"] or 0, left)
            return
        if self.is_at("computing_features") and job["features_progress"] == 1:
            self.share("computing_features", "computing features", 1, None)
        if job["evaluation_progress"] is None:
            detail = ", ".join(filter(None, [self._recent_loss(job), time_left(left)]))
            self.training(job["step"], steps, stage, detail)
            return
        if steps and not self.is_at("evaluating"):
            self.training(job["step"], steps, "trained", self._recent_loss(job))
        self.share("evaluating", stage, job["evaluation_progress"], left)

    def _recent_loss(self, job: Job) -> str:
        after = max(0, job["step"] - _RECENT_STEPS)
        recent = self._client.metrics(job, ["loss"], after)["loss"]["values"]
        return f"loss {fmean(recent):.3g}" if recent else ""


@contextmanager
def _goes_on(name: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        warn(f"This stops only the watching. See `stepsmith watch {name}`, or `cancel`.")
        raise
