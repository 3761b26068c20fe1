"""An image's broad shapes, as cosine waves that stay the same when it is resized or re-encoded."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.images.viewing import Pixels

Floats: TypeAlias = NDArray[np.floating[Any]]
Sketches: TypeAlias = NDArray[np.void]
"""For each image, its shorter `side` in pixels and the `waves` of its brightness."""

WAVES = 16
SKETCH = np.dtype([("side", np.uint8), ("waves", np.float16, (WAVES, WAVES))])
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def sketches_of(images: Pixels) -> Sketches:
    """`images` is [images, height, width, channels]."""
    sketches = np.empty(len(images), SKETCH)
    sketches["side"] = min(images.shape[1:3])
    sketches["waves"] = waves_of(brightness(images), WAVES, WAVES)
    return sketches


def brightness(images: Pixels) -> Floats:
    return images @ _LUMA if images.shape[-1] == 3 else images[..., 0].astype(np.float32)


def planes_of(image: Pixels) -> Floats:
    """[1 or 3, height, width]: the brightness and, as JPEG has them, the blueness and redness."""
    grey = brightness(image)
    if image.shape[-1] == 1:
        return grey[None]
    return np.stack([grey, 0.564 * (image[..., 2] - grey), 0.713 * (image[..., 0] - grey)])


def waves_of(planes: Floats, rows: int, columns: int) -> Floats:
    """The lowest terms of the cosine transform of [..., height, width].

    The first is the mean, and the norm of the rest is the standard deviation, at any image size.
    """
    height, width = planes.shape[-2:]
    return _cosines(rows, height) @ planes @ _cosines(columns, width).T


def plane_of(waves: Floats) -> Floats:
    """The inverse of `waves_of`, with as many pixels as there are waves."""
    rows, columns = waves.shape[-2:]
    plane: Floats = _cosines(rows, rows).T @ waves @ _cosines(columns, columns) * (rows * columns)
    return plane


@lru_cache(maxsize=64)
def squared_frequencies(rows: int, columns: int) -> Floats:
    """Of each wave, where 1 is the finest along a side of an image of this size."""
    return np.add.outer(*((np.arange(n, dtype=np.float32) / n) ** 2 for n in (rows, columns)))


@lru_cache(maxsize=1024)
def _cosines(count: int, pixels: int) -> Floats:
    """[count, pixels]. Waves that are too fine for so few pixels are zero."""
    number = np.arange(count)[:, None]
    scale = np.where(number, np.sqrt(2), 1) * (number < pixels) / pixels
    cosines: Floats = scale * np.cos(np.pi * number * (np.arange(pixels) + 0.5) / pixels)
    return cosines.astype(np.float32)
