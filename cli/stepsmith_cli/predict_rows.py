"""`stepsmith predict`, for a φ that was trained on a table."""

import json
import sys
import warnings
from pathlib import Path

from stepsmith.data.tables.names import column_names
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.reading import read_as_written
from stepsmith.data.tables.writing import cells_as_text, write_csv
from stepsmith.errors import InputError
from stepsmith.learned import Learned
from stepsmith_cli.terminal import load_tensorflow_quietly, printable, warn


def predict_rows(
    learned: Learned,
    support: Path | None,
    files: list[Path],
    export: Path | None,
    group: str | None,
    options: TableOptions,
    as_json: bool,
) -> None:
    if len(files) > 1 or not (files or export):
        raise InputError("name one table of the rows to predict, or a file to --export")
    # Before TensorFlow loads, so that a bad file is quick to learn of.
    columns = read_as_written(files[0], options) if files else {}
    load_tensorflow_quietly()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        predictor = learned.adapt(support, table_options=dict(options))
        if export:
            predictor.export(export, group)
            warn(f"The model is in {export}.")
        if not files:
            return
        predictions = predictor.predict(files[0])
    names = list(column_names(dict(enumerate([*columns, "prediction"])))[0].values())
    if as_json:
        for row in zip(*columns.values(), predictions.tolist(), strict=True):
            print(json.dumps(dict(zip(names, row, strict=True))))
        return
    rows = zip(*columns.values(), cells_as_text(predictions), strict=True)
    shown = printable if sys.stdout.isatty() else str
    write_csv(sys.stdout.buffer, (map(shown, row) for row in (names, *rows)))
