"""`stepsmith demo`: the whole path, on a service that leaves nothing behind."""

import json
import os
import signal
import tempfile
from pathlib import Path

from stepsmith.client import Client
from stepsmith_api.server import serving
from stepsmith_cli.display import console
from stepsmith_cli.remote import see_through
from stepsmith_cli.service import local_worker, prepared_backend

SPEC = {
    "name": "demo",
    "task": {"kind": "few_shot", "dataset": "digits", "ways": 5, "shots": 1},
    "model": {"kind": "mlp"},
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
            see_through(client, client.submit(SPEC), out)
    console.print(f"φ is in {out}. To use it:\n", soft_wrap=True)
    console.print(
        f"    classifier = stepsmith.load({str(out)!r}).adapt(images, labels)", soft_wrap=True
    )
