"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stepsmith.data.ingest.layout import Folders
from stepsmith.data.tables import options

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Spec = Annotated[
    str | None, typer.Argument(help="A spec file, as JSON or YAML, or the name of an example.")
]
Dataset = Annotated[
    str | None, typer.Option(help="In place of the spec's. Alone, the default job.")
]
Model = Annotated[
    str | None, typer.Option(help="Your own Keras model: an upload's id, or for train its file.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Such as outer.steps=500. Can be repeated."),
]
SameNames = Annotated[
    Folders | None,
    typer.Option(help="Whether day0/cat and day1/cat are one class (merge) or two (separate)."),
]
ResultFile = Annotated[Path | None, typer.Option(dir_okay=False, help="Save the result document.")]


def _of_a_table_job(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="For a table")


Target = Annotated[str | None, _of_a_table_job("The column to predict.")]
Group = Annotated[str | None, _of_a_table_job("The column whose values are the tasks.")]
Order = Annotated[str | None, _of_a_table_job("A date or number; support rows come first by it.")]
Shots = Annotated[int | None, typer.Option(help="Rows known of a group, or images of a class.")]


def _of_reading(name: str) -> Any:
    text = options.TableOptions.model_fields[name].description
    return typer.Option(help=text, rich_help_panel="Reading a table, if an error asks for it")


Decimal = Annotated[options.Decimal | None, _of_reading("decimal")]
Dates = Annotated[options.DateOrder | None, _of_reading("dates")]
Text = Annotated[list[str] | None, _of_reading("text")]
Delimiter = Annotated[options.Delimiter | None, _of_reading("delimiter")]
SkipRows = Annotated[int | None, _of_reading("skip_rows")]
Encoding = Annotated[str | None, _of_reading("encoding")]


def for_reading(
    decimal: Decimal,
    dates: Dates,
    text: Text,
    delimiter: Delimiter,
    skip_rows: SkipRows,
    encoding: Encoding,
) -> options.TableOptions:
    given = {"decimal": decimal, "dates": dates, "text": text, "delimiter": delimiter}
    return options.TableOptions.of(given | {"skip_rows": skip_rows, "encoding": encoding})


def task_fields(target: Target, group: Group, order: Order, shots: Shots) -> dict[str, Any]:
    given = {"target": target, "group": group, "order": order, "shots": shots}
    return {name: value for name, value in given.items() if value is not None}
