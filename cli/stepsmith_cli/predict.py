"""`stepsmith predict`, for a φ that was trained on images."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from stepsmith.data.ingest.entries import folder_entries
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.ingest.report import report_skipped
from stepsmith.data.ingest.support import read_support
from stepsmith.errors import InputError
from stepsmith.learned import Learned
from stepsmith_cli.terminal import load_tensorflow_quietly, printable, warn

_LABELS_SHOWN = 3
_IMAGES_AT_ONCE = 64
_NONE = "(none of these)"


def run_prediction(
    learned: Learned,
    support_folder: Path | None,
    images: list[Path],
    export: Path | None,
    folders: Folders | None,
    none_of_these: bool,
    as_json: bool,
) -> bool:
    """Whether every image could be read. One that cannot does not stop the others."""
    if not images and not export:
        raise InputError("name the images to classify, or a file to --export")
    if support_folder is None:
        raise InputError("give --support, a folder or archive of examples for each class")
    support = read_support(support_folder, learned.preprocessing, folders)
    report_skipped([each.model_dump() for each in support.skipped], warn)
    load_tensorflow_quietly()
    classifier = learned.adapt(support.images, support.labels)
    if export:
        classifier.export(export)
        warn(f"The model is in {export}. Its outputs are, in order: {classifier.classes}")
    files, unread = _files(images), 0
    while batch := [*islice(files, _IMAGES_AT_ONCE)]:
        names, pixels = [], []
        for path in batch:
            try:
                pixels += list(classifier.preprocess([path]))
                names.append(str(path))
            except InputError as error:
                warn(f"stepsmith: {error}")
                unread += 1
        rows = classifier.predict_proba(pixels, none_of_these=none_of_these)
        for name, label, row in zip(names, classifier.labels_for(rows), rows.tolist(), strict=True):
            _print_answer(name, label, classifier.classes, row, as_json)
    return not unread


def _print_answer(
    image: str, label: str | None, classes: list[str], row: list[float], as_json: bool
) -> None:
    """`row` ends with the chance of none of the classes, if that was asked for."""
    ranked = sorted(zip(classes, row, strict=False), key=lambda each: -each[1])
    if as_json:
        none = {"none_of_these": row[-1]} if len(row) > len(classes) else {}
        print(json.dumps({"image": image, "label": label, "probabilities": dict(ranked)} | none))
    else:
        shown = [*([(_NONE, row[-1])] if label is None else []), *ranked][:_LABELS_SHOWN]
        print(printable(image), *(f"{printable(k)}\t{p:.3f}" for k, p in shown), sep="\t")


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(
                each.file for each in folder_entries(path) if each.file and not each.flaw
            )
        else:
            yield path
