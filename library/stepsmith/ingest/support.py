"""A folder of a few labelled images, to adapt to."""

import io
from pathlib import Path
from typing import NamedTuple

from stepsmith.data.dataset_file import Skipped, read_picture
from stepsmith.data.viewing import Pixels
from stepsmith.errors import InputError
from stepsmith.ingest.build import labelled_examples
from stepsmith.ingest.reading import read_source


class Support(NamedTuple):
    images: list[Pixels]
    labels: list[str]
    skipped: list[Skipped]


def read_support(folder: Path) -> Support:
    """As a dataset is read, so that the two cannot differ."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    findings = read_source(folder, thumbnails := io.BytesIO())
    examples = labelled_examples(findings)
    return Support(
        [read_picture(thumbnails, example.picture) for example in examples],
        [example.place.name for example in examples],
        findings.skipped,
    )
