"""The commands that need no server."""

import json
from pathlib import Path
from typing import Annotated

import typer

from stepsmith_cli import options
from stepsmith_cli.options import AsJson, Changes, Dataset, ResultFile, SameNames
from stepsmith_cli.platforms import refuse_windows
from stepsmith_cli.terminal import print_table

Out = Annotated[Path, typer.Option(dir_okay=False, help="Where to save φ.")]


def demo(out: Out = Path("stepsmith-demo.safetensors")) -> None:
    """Learn from a built-in table on a service of its own, and test on new groups."""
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
        typer.Argument(help="A spec file, an example, a table, or a folder or archive of images."),
    ] = None,
    dataset: Dataset = None,
    model: options.Model = None,
    changes: Changes = None,
    result: ResultFile = None,
    folders: SameNames = None,
    target: options.Target = None,
    group: options.Group = None,
    order: options.Order = None,
    shots: options.Shots = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    text: options.Text = None,
    delimiter: options.Delimiter = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Run a job in this process."""
    from stepsmith.resources.local import LocalResources
    from stepsmith_cli.specs import is_dataset, spec_from
    from stepsmith_cli.train import run_training

    if spec and dataset is None and is_dataset(Path(spec)):
        dataset, spec = str(Path(spec).absolute()), None  # it may share a built-in's name
    given = spec_from(
        spec, dataset, changes or [], options.task_fields(target, group, order, shots), model
    )
    reading = options.for_reading(decimal, dates, text, delimiter, skip_rows, encoding)
    resources = LocalResources(folders=folders, table_options=reading)
    run_training(given, resources, out, result, as_json)


def predict(
    weights: Annotated[Path, typer.Argument(help="The φ of a table job or a few-shot job.")],
    support: Annotated[
        Path | None,
        typer.Option(help="A table of known rows; or a folder or archive of each class's images."),
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="A table of rows to predict; or images, or folders of them."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Save the adapted network as a .keras model."),
    ] = None,
    folders: SameNames = None,
    none_of_these: Annotated[
        bool, typer.Option("--none-of-these", help="Say so if an image is unlike every class.")
    ] = False,
    group: Annotated[str | None, typer.Option(help="The group whose model to --export.")] = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    delimiter: options.Delimiter = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Adapt to a few examples, then print rows with predictions, or images' likeliest labels."""
    import stepsmith
    from stepsmith_cli.predict import run_prediction
    from stepsmith_cli.predict_rows import predict_rows

    learned = stepsmith.load(weights)
    if learned.metadata.spec["task"]["kind"] == "table":
        if none_of_these:
            raise typer.BadParameter("is for images, not tables", param_hint="--none-of-these")
        reading = options.for_reading(decimal, dates, None, delimiter, skip_rows, encoding)
        predict_rows(learned, support, inputs or [], export, group, reading, as_json)
    elif not run_prediction(
        learned, support, inputs or [], export, folders, none_of_these, as_json
    ):
        raise typer.Exit(1)


COMMANDS = [demo, examples, train, predict]
