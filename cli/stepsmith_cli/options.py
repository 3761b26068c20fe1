"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from stepsmith.data.ingest.layout import Folders

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Spec = Annotated[
    str | None, typer.Argument(help="A spec file, as JSON or YAML, or the name of an example.")
]
Dataset = Annotated[
    str | None, typer.Option(help="In place of the spec's. Alone, the default job.")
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
