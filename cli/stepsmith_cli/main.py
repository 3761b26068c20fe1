"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from stepsmith.errors import StepsmithError

app = typer.Typer(
    help="Meta-train an update rule, and see whether it beats tuned classic optimizers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Host = Annotated[str, typer.Option(help="Any address but loopback needs STEPSMITH_TOKEN.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Out = Annotated[Path, typer.Option(dir_okay=False, help="Where to save φ.")]


@app.command()
def demo(out: Out = Path("stepsmith-demo.safetensors")) -> None:
    """Start a service of its own, run a small job through it, and print the comparison."""
    from stepsmith_cli.demo import run_demo

    run_demo(out)


@app.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API and a worker on this machine, until Ctrl-C."""
    from stepsmith_cli.service import serve_until_stopped

    _log_service_events()
    serve_until_stopped(host, port, with_worker=True)


@app.command()
def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone."""
    from stepsmith_cli.service import serve_until_stopped

    _log_service_events()
    serve_until_stopped(host, port, with_worker=False)


@app.command()
def worker() -> None:
    """Run one worker, which trains one job at a time."""
    from stepsmith_cli.service import prepared_backend
    from stepsmith_worker.app import run_worker

    _log_service_events()
    run_worker(prepared_backend())


@app.command()
def migrate() -> None:
    """Bring the database to this release's schema. The other commands do so as they start."""
    from stepsmith_cli.service import prepared_backend

    prepared_backend()
    print("The database is up to date.")


@app.command()
def train(
    spec: Annotated[Path, typer.Argument(help="A job spec, as JSON.")],
    out: Out,
    result: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Where to save the result document.")
    ] = None,
) -> None:
    """Run a job in this process, with no service."""
    from stepsmith_cli.train import run_training

    run_training(spec, out, result)


def _log_service_events() -> None:
    from stepsmith_shared.logs import log_to_stderr

    log_to_stderr(logging.INFO)


def main() -> None:
    try:
        app()
    except (StepsmithError, OSError) as error:
        sys.exit(f"stepsmith: {error}")
