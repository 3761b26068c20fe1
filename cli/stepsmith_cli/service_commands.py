"""The commands that run the service."""

from typing import Annotated

import typer

from stepsmith_cli.options import AsJson
from stepsmith_cli.platforms import refuse_windows

Host = Annotated[str, typer.Option(help="Any address but loopback needs STEPSMITH_TOKEN.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
CpuSlots = Annotated[int, typer.Option(min=0, max=1024, help="Jobs at once; they split the cores.")]
Gpus = Annotated[
    str, typer.Option(help="all, none, or a list such as 0,2, counted within CUDA_VISIBLE_DEVICES.")
]


def serve(
    host: Host = "127.0.0.1", port: Port = 8000, cpu_slots: CpuSlots = 1, gpus: Gpus = "all"
) -> None:
    """Run the API, the dashboard and workers on this machine, until Ctrl-C."""
    refuse_windows("serve")
    from stepsmith_cli.service import run_until_stopped, slots_for

    run_until_stopped((host, port), slots_for(cpu_slots, gpus))


def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API and the dashboard alone."""
    refuse_windows("api")
    from stepsmith_cli.service import run_until_stopped

    run_until_stopped((host, port), [])


def worker(cpu_slots: CpuSlots = 1, gpus: Gpus = "all") -> None:
    """Run this machine's workers: one for each GPU, and one for each CPU slot."""
    refuse_windows("worker")
    from stepsmith_cli.service import run_until_stopped, slots_for

    run_until_stopped(None, slots_for(cpu_slots, gpus))


def migrate() -> None:
    """Bring the database to this release's schema, as the commands above do when they start."""
    from stepsmith_cli.service import prepared_backend

    prepared_backend()
    print("The database is up to date.")


def health(
    worker: Annotated[
        bool, typer.Option("--worker", help="Ask the database whether this host has a live worker.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Exit with 0 if the server at STEPSMITH_URL can work."""
    from stepsmith_cli.health import check_server, check_worker

    check_worker(as_json) if worker else check_server(as_json)


COMMANDS = [serve, api, worker, migrate, health]
