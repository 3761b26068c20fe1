"""A folder or an archive of a few labelled images, to adapt to."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from stepsmith.data.images.dataset_file import Skipped
from stepsmith.data.images.pictures import read_picture
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
from stepsmith.data.ingest.build import labelled_examples
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.ingest.reading import read_source


class Support(NamedTuple):
    images: list[Pixels]
    """At the network's size."""
    labels: list[str]
    skipped: list[Skipped]


def read_support(
    path: Path, preprocessing: Preprocessing, folders: Folders | None = None
) -> Support:
    """As a dataset is read, so that the two cannot differ."""
    with nullcontext(path) if path.is_dir() else path.open("rb") as source:
        findings = read_source(source, file := io.BytesIO(), file)
    examples = labelled_examples(findings, folders)
    stored = (example.picture.stored_for(preprocessing.side) for example in examples)
    return Support(
        [preprocessing.fit(read_picture(file, each)) for each in stored],
        [example.place.name for example in examples],
        findings.skipped,
    )
