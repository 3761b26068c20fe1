"""`stepsmith demo`: the whole path, on a service that leaves nothing behind."""

import json
import os
import signal
import tempfile
from pathlib import Path

from stepsmith.client import Client
from stepsmith_api.server import serving
from stepsmith_cli.service import prepared_backend, slots_for
from stepsmith_cli.terminal import load_tensorflow_quietly, say
from stepsmith_cli.watching import watch_job
from stepsmith_worker.slots import running_slots

SPEC = {
    "name": "demo",
    "task": {
        "kind": "optimizer",
        "datasets": ["digits"],
        "networks": ["mlp"],
        "workloads": 3,
        "horizon": [50, 150],
    },
    "method": {"kind": "tensor_lstm"},
    "outer": {"steps": 60},
    "evaluation": {"tasks": 6, "long_tasks": 0, "baselines": ["adam", "untrained"]},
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
            running_slots(slots_for(1, "none")),
            Client(url) as client,
        ):
            say(f"POST {url}/jobs {json.dumps(SPEC)}")
            watch_job(client, client.submit(SPEC), out)
    say("To be quick, the demo leaves out Adafactor, Muon and the long runs.\n")
    load_tensorflow_quietly()
    from stepsmith_cli.keras_demo import train_beside_adam

    train_beside_adam(out)
    say("\nTo use the file in your own model:\n")
    use = f"stepsmith.load({str(out)!r}).keras_optimizer(total_steps=1000)"
    say(f"    model.compile({use}, loss)\n")
