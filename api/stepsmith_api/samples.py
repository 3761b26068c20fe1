"""A few of an upload's images, to show that it was read as it was meant."""

import base64
from itertools import islice, zip_longest
from typing import IO

from stepsmith.data.images.dataset_file import read_index
from stepsmith.data.images.pictures import read_picture
from stepsmith.data.images.viewing import Pixels
from stepsmith_api.documents import Sample
from stepsmith_api.pictures import as_png

_FROM_A_PART = 10


def samples_of(file: IO[bytes]) -> list[Sample]:
    """From each part, in turns over classes that are spread across it."""
    samples = []
    for part, classes in read_index(file).parts.items():
        spread = classes[:: max(1, len(classes) // _FROM_A_PART)]
        turns = zip_longest(*([(x.name, y) for y in x.pictures[:_FROM_A_PART]] for x in spread))
        for label, picture in islice(
            (each for turn in turns for each in turn if each), _FROM_A_PART
        ):
            samples.append(
                Sample(label=label, part=part, image=_as_url(read_picture(file, picture)))
            )
    return samples


def _as_url(pixels: Pixels) -> str:
    return f"data:image/png;base64,{base64.b64encode(as_png(pixels)).decode()}"
