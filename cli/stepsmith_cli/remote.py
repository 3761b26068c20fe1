"""The commands that call a server."""

import json
from pathlib import Path
from typing import Any

from stepsmith.client import Client, Job
from stepsmith.errors import ServiceError
from stepsmith_cli.display import (
    console,
    print_dataset,
    print_result,
    training_progress,
    upload_progress,
)


def run_upload(path: Path, name: str | None, seed: int, as_json: bool) -> None:
    with Client() as client, upload_progress() as show:
        dataset = client.upload(path, name, seed=seed, on_progress=show)
    if as_json:
        print(json.dumps(dataset))
    else:
        print_dataset(dataset)


def run_submission(spec: dict[str, Any], wait: bool, download: Path | None) -> None:
    with Client() as client:
        job = client.submit(spec)
        print(job["id"], flush=True)
        if wait or download:
            see_through(client, job, download)
    if download:
        console.print(f"φ is in {download}", soft_wrap=True)


def see_through(client: Client, job: Job, download: Path | None) -> None:
    """Show the job's progress, and then its result."""
    with training_progress(job["spec"]["outer"]["steps"]) as show:
        shown = 0

        def show_new_points(job: Job) -> None:
            nonlocal shown
            loss = client.metrics(job["id"], ["loss"], after=shown)["loss"]
            if loss["steps"]:
                shown = int(loss["steps"][-1])
                show(shown, sum(loss["values"]) / len(loss["values"]))

        job = client.wait(job["id"], show_new_points)
    if job["status"] != "succeeded":
        cause = f": {job['error']['message']}" if job["error"] else ""
        raise ServiceError(f"job {job['id']} ended as {job['status']}{cause}")
    if download:
        client.download(job["id"], download)
    print_result(client.result(job["id"]))
