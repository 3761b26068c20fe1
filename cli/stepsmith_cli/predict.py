"""`stepsmith predict`, for a φ that was trained on images."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stepsmith.data.ingest.entries import folder_entries
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.ingest.report import report_skipped
from stepsmith.data.ingest.support import read_support
from stepsmith.errors import InputError
from stepsmith.learned import Learned
from stepsmith_cli.terminal import load_tensorflow_quietly, printable, warn

_LABELS_SHOWN = 3


def run_prediction(
    learned: Learned,
    support_folder: Path | None,
    images: list[Path],
    export: Path | None,
    folders: Folders | None,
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
    names, pixels, all_read = [], [], True
    for path in _files(images):
        try:
            pixels += list(classifier.preprocess([path]))
            names.append(str(path))
        except InputError as error:
            warn(f"stepsmith: {error}")
            all_read = False
    for name, row in zip(names, classifier.predict_proba(pixels), strict=True):
        ranked = {classifier.classes[n]: float(row[n]) for n in np.argsort(-row, kind="stable")}
        if as_json:
            print(json.dumps({"image": name, "label": next(iter(ranked)), "probabilities": ranked}))
        else:
            likeliest = list(ranked.items())[:_LABELS_SHOWN]
            print(printable(name), *(f"{printable(k)}\t{p:.3f}" for k, p in likeliest), sep="\t")
    return all_read


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(
                each.file for each in folder_entries(path) if each.file and not each.flaw
            )
        else:
            yield path
