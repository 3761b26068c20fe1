"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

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
CpuSlots = Annotated[int, typer.Option(min=0, max=1024, help="Jobs at once; they split the cores.")]
Gpus = Annotated[str, typer.Option(help="all, none, or a list such as 0,2.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Out = Annotated[Path, typer.Option(dir_okay=False, help="Where to save φ.")]


@app.command()
def demo(out: Out = Path("stepsmith-demo.safetensors")) -> None:
    """Start a service of its own, run a small job through it, and print the comparison."""
    from stepsmith_cli.demo import run_demo

    run_demo(out)


@app.command()
def serve(
    host: Host = "127.0.0.1", port: Port = 8000, cpu_slots: CpuSlots = 1, gpus: Gpus = "all"
) -> None:
    """Run the API and workers on this machine, until Ctrl-C."""
    from stepsmith_cli.service import run_until_stopped, slots_for

    run_until_stopped((host, port), slots_for(cpu_slots, gpus))


@app.command()
def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone."""
    from stepsmith_cli.service import run_until_stopped

    run_until_stopped((host, port), [])


@app.command()
def worker(cpu_slots: CpuSlots = 1, gpus: Gpus = "all") -> None:
    """Run this machine's workers: one for each GPU, and one for each CPU slot."""
    from stepsmith_cli.service import run_until_stopped, slots_for

    run_until_stopped(None, slots_for(cpu_slots, gpus))


@app.command()
def migrate() -> None:
    """Bring the database to this release's schema. The other commands do so as they start."""
    from stepsmith_cli.service import prepared_backend

    prepared_backend()
    print("The database is up to date.")


@app.command()
def health(
    worker: Annotated[
        bool, typer.Option("--worker", help="Ask the database whether this host has a live worker.")
    ] = False,
) -> None:
    """Exit with 0 if the server at STEPSMITH_URL can work."""
    from stepsmith_cli.health import check_server, check_worker

    check_worker() if worker else check_server()


@app.command()
def train(
    out: Out,
    spec: Annotated[
        Path | None, typer.Argument(help="A job spec as JSON, or a folder or archive of images.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="A built-in name or a path, in place of the spec's.")
    ] = None,
    result: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Where to save the result document.")
    ] = None,
) -> None:
    """Run a job in this process, with no service."""
    from stepsmith_cli.train import run_training

    run_training(spec, dataset, out, result)


@app.command()
def upload(
    path: Annotated[Path, typer.Argument(help="A folder, zip or tar of class folders, or an npz.")],
    name: Annotated[str | None, typer.Option(help="By default, the name of PATH.")] = None,
    seed: Annotated[int, typer.Option(help="Decides the split.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Send labelled images to the server at STEPSMITH_URL, and print the dataset's id."""
    from stepsmith_cli.remote import run_upload

    run_upload(path, name, seed, as_json)


@app.command()
def submit(
    spec: Annotated[Path | None, typer.Argument(help="A job spec, as JSON.")] = None,
    dataset: Annotated[
        str | None, typer.Option(help="A built-in name or an upload's id, in place of the spec's.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress, then the result.")] = False,
    download: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Wait, and save φ here.")
    ] = None,
) -> None:
    """Queue a job on the server at STEPSMITH_URL, and print its id."""
    from stepsmith_cli.remote import run_submission
    from stepsmith_cli.specs import spec_from

    run_submission(spec_from(spec, dataset), wait, download)


@app.command()
def predict(
    weights: Annotated[Path, typer.Argument(help="The φ of a few-shot job.")],
    support: Annotated[Path, typer.Option(help="A folder of examples for each class.")],
    images: Annotated[
        list[Path] | None, typer.Argument(help="Images to classify, or folders of them.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Save the classifier as a .keras model.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn classes from a few examples. Print each image's likeliest labels and probabilities."""
    from stepsmith_cli.predict import run_prediction

    if not run_prediction(weights, support, images or [], export, as_json):
        raise typer.Exit(1)


def main() -> None:
    try:
        app()
    except (StepsmithError, OSError) as error:
        sys.exit(f"stepsmith: {error}")
