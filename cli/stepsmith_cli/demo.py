"""`stepsmith demo`: the whole path, on a service that leaves nothing behind."""

import json
import os
import signal
import tempfile
from pathlib import Path

from stepsmith.client import Client, Job
from stepsmith.errors import ServiceError
from stepsmith_api.server import serving
from stepsmith_cli.display import console, print_result, training_progress
from stepsmith_cli.service import local_worker, prepared_backend

SPEC = {
    "name": "demo",
    "task": {"kind": "few_shot", "dataset": "digits", "ways": 5, "shots": 1},
    "model": {"kind": "mlp"},
    "outer": {"steps": 2000},
}


def run_demo(out: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # cleans up as Ctrl-C does
    with tempfile.TemporaryDirectory(prefix="stepsmith-demo-") as home:
        # The demo must never touch the database or the queue of a real service.
        for name in [name for name in os.environ if name.upper().startswith("STEPSMITH_")]:
            del os.environ[name]
        os.environ["STEPSMITH_HOME"] = home
        with (
            serving(prepared_backend(), "127.0.0.1", 0) as url,
            local_worker(),
            Client(url) as client,
        ):
            console.print(f"POST {url}/jobs {json.dumps(SPEC)}", soft_wrap=True)
            job = _follow(client, client.submit(SPEC))
            if job["status"] != "succeeded":
                raise ServiceError(f"the job ended as {job['status']}: {job['error']}")
            client.download(job["id"], out)
            print_result(client.result(job["id"]))
    console.print(f"φ is in {out}. To use it:\n", soft_wrap=True)
    console.print(
        f"    classifier = stepsmith.load({str(out)!r}).adapt(images, labels)", soft_wrap=True
    )


def _follow(client: Client, job: Job) -> Job:
    with training_progress(job["spec"]["outer"]["steps"]) as show:
        shown = 0

        def show_new_points(job: Job) -> None:
            nonlocal shown
            loss = client.metrics(job["id"], ["loss"], after=shown)["loss"]
            if loss["steps"]:
                shown = int(loss["steps"][-1])
                show(shown, sum(loss["values"]) / len(loss["values"]))

        return client.wait(job["id"], show_new_points)
