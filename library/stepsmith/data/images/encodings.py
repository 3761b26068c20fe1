"""How an image was saved, and how far that can have moved its brightness."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from stepsmith.data.images.sketches import Floats

_BLOCK = 8
_UNSTATED_STEPS = {"HEIF": 20, "WEBP": 24, "AVIF": 28, "GIF": 40}
"""These formats lose detail too, but Pillow does not say how much.

Each has a step of its own, so that two of them are never taken for one encoding.
"""


class Encoding(NamedTuple):
    """All the images of one camera or program share this, while a copy seldom keeps it."""

    size: tuple[int, ...]
    """The height and width in the file."""
    steps: bytes = b""
    """To what JPEG rounded each of a block's 8×8 waves. It is empty if no loss is known."""

    @property
    def loss(self) -> int:
        return sum(self.steps)


def encoding_of(image: Image.Image) -> Encoding:
    if tables := getattr(image, "quantization", None):
        steps = [min(step, 255) for step in tables[min(tables)]]
    elif image.format in _UNSTATED_STEPS:
        steps = [_UNSTATED_STEPS[image.format]] * _BLOCK**2
    else:
        steps = []
    return Encoding(image.size[::-1], bytes(steps))


@lru_cache(maxsize=256)
def rounding_variances(encoding: Encoding, rows: int, columns: int) -> Floats:
    """Of each of the lowest waves. Rounding to a step s adds a variance of s²/12."""
    height, width = encoding.size
    steps = np.frombuffer(encoding.steps or bytes(_BLOCK**2), np.uint8).reshape(_BLOCK, _BLOCK)
    within = (
        (np.arange(count) * _BLOCK / pixels).round().astype(int).clip(max=_BLOCK - 1)
        for count, pixels in ((rows, height), (columns, width))
    )
    squares: Floats = np.square(steps[np.ix_(*within)], dtype=np.float32)
    return squares / (12 * height * width)
