"""`stepsmith demo`: the whole path, on a service that leaves nothing behind."""

import json
import os
import signal
import tempfile
from pathlib import Path

from stepsmith.client import Client
from stepsmith_api.server import serving
from stepsmith_cli.service import prepared_backend, slots_for
from stepsmith_cli.terminal import say
from stepsmith_cli.watching import watch_job
from stepsmith_worker.slots import running_slots

SPEC = {
    "name": "demo",
    "task": {"kind": "table", "dataset": "stores", "target": "sales", "group": "store"},
    "evaluation": {"baselines": ["pooled", "pooled_finetune", "trees", "support_mean"]},
}
_INTRODUCTION = (
    "The table `stores` is synthetic: a year of weekly sales in 500 stores. This job learns to "
    "predict a new store's sales from ten of its weeks, and is tested on other stores.\n"
)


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
            say(_INTRODUCTION)
            say(f"POST {url}/jobs {json.dumps(SPEC)}")
            watch_job(client, client.submit(SPEC), out)
    say("This was a default job, less two baselines that fine-tune from the learned start.")
    say("\nTo use the file for stores of which you know a few rows:\n")
    say(f'    stepsmith.load({str(out)!r}).adapt("few.csv").predict("new.csv")')
    say("\nTo learn from your own table:\n")
    say("    stepsmith train sales.csv --target COLUMN --group COLUMN --out phi.safetensors\n")
