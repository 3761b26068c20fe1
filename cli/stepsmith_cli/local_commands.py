"""The commands that need no server."""

import json
from pathlib import Path
from typing import Annotated

import typer

from stepsmith_cli.options import AsJson, Changes, Dataset, ResultFile, SameNames
from stepsmith_cli.platforms import refuse_windows
from stepsmith_cli.terminal import print_table

Out = Annotated[Path, typer.Option(dir_okay=False, help="Where to save φ.")]


def demo(out: Out = Path("stepsmith-demo.safetensors")) -> None:
    """Meta-train an optimizer on a service of its own, then use it in a Keras model."""
    refuse_windows("demo")
    from stepsmith_cli.demo import run_demo

    run_demo(out)


def examples(
    name: Annotated[str | None, typer.Argument(help="Print this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the example specs, or print one."""
    from stepsmith.jobs.example_specs import example_file, example_files

    if name:
        print(example_file(name).read_text("utf-8"), end="")
        return
    specs = {name: json.loads(file.read_bytes()) for name, file in example_files().items()}
    if as_json:
        print(json.dumps(specs))
    else:
        print_table(["example", ""], [[name, spec["name"]] for name, spec in specs.items()])


def train(
    out: Out,
    spec: Annotated[
        str | None,
        typer.Argument(help="A spec file, an example, or a folder or archive of images."),
    ] = None,
    dataset: Dataset = None,
    changes: Changes = None,
    result: ResultFile = None,
    folders: SameNames = None,
    as_json: AsJson = False,
) -> None:
    """Run a job in this process."""
    from stepsmith_cli.train import run_training

    run_training(spec, dataset, changes or [], out, result, folders, as_json)


def predict(
    weights: Annotated[Path, typer.Argument(help="The φ of a few-shot job.")],
    support: Annotated[Path, typer.Option(help="A folder or archive of examples for each class.")],
    images: Annotated[
        list[Path] | None, typer.Argument(help="Images to classify, or folders of them.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Save the classifier as a .keras model.")
    ] = None,
    folders: SameNames = None,
    as_json: AsJson = False,
) -> None:
    """Learn classes from a few examples, and print each image's likeliest labels."""
    from stepsmith_cli.predict import run_prediction

    if not run_prediction(weights, support, images or [], export, folders, as_json):
        raise typer.Exit(1)


COMMANDS = [demo, examples, train, predict]
