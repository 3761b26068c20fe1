"""One image in a dataset's file: a raw thumbnail and, if that lost pixels, a larger picture.

The larger picture is lossless, so a network sees the same pixels in training as in prediction.
"""

import hashlib
import io
import math
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from stepsmith.data.images.viewing import THUMBNAIL_SIDE, Pixels, as_picture
from stepsmith.errors import DatasetUnavailableError

Shape: TypeAlias = tuple[int, int, int]


class Larger(NamedTuple):
    digest: str
    offset: int
    shape: Shape
    length: int
    """Of the WebP file."""


class Picture(NamedTuple):
    digest: str
    """Of the thumbnail. It alone decides the split, and which files are the same image."""
    offset: int
    shape: Shape
    larger: Larger | None = None

    @property
    def key(self) -> str:
        """Changes if the image would reach a network of any size with other pixels."""
        return _hash((self.digest + self.larger.digest).encode()) if self.larger else self.digest

    def stored_for(self, side: int) -> "Picture | Larger":
        return self.larger if self.larger and side > THUMBNAIL_SIDE else self


class Compressed(NamedTuple):
    """A larger picture that is not yet in a file."""

    digest: str
    shape: Shape
    content: bytes

    @classmethod
    def of(cls, pixels: Pixels) -> "Compressed":
        # The least effort takes a quarter of the time of the next, for 6% more bytes.
        image, webp = Image.fromarray(as_picture(pixels)), io.BytesIO()
        image.save(webp, "WEBP", lossless=True, method=0, quality=0)
        return cls(_digest(pixels), _shape(pixels), webp.getvalue())


def append_picture(file: IO[bytes], thumbnail: Pixels) -> Picture:
    picture = Picture(_digest(thumbnail), file.tell(), _shape(thumbnail))
    file.write(thumbnail.tobytes())
    return picture


def append_larger(file: IO[bytes], compressed: Compressed) -> Larger:
    larger = Larger(compressed.digest, file.tell(), compressed.shape, len(compressed.content))
    file.write(compressed.content)
    return larger


def with_larger_moved(picture: Picture, source: IO[bytes], out: IO[bytes]) -> Picture:
    if not (larger := picture.larger):
        return picture
    compressed = Compressed(larger.digest, larger.shape, content_of(source, larger))
    return picture._replace(larger=append_larger(out, compressed))


def read_picture(file: IO[bytes], stored: Picture | Larger) -> Pixels:
    """Of a `Picture`, this is the thumbnail."""
    return decoded(content_of(file, stored), stored)


def in_file_order(stored: Iterable[Picture | Larger]) -> Iterator[tuple[int, Picture | Larger]]:
    """Each with its place among those given. Storage reads them fastest in this order."""
    return iter(sorted(enumerate(stored), key=lambda each: each[1].offset))


def content_of(file: IO[bytes], stored: Picture | Larger) -> bytes:
    file.seek(stored.offset)
    return file.read(stored.length if isinstance(stored, Larger) else math.prod(stored.shape))


def decoded(content: bytes, stored: Picture | Larger) -> Pixels:
    try:
        if isinstance(stored, Larger):
            with Image.open(io.BytesIO(content), formats=["WEBP"]) as image:
                pixels = np.asarray(image)[..., : stored.shape[2]]  # WebP has no grey
        else:
            pixels = np.frombuffer(content, np.uint8).reshape(stored.shape)
    except (OSError, ValueError, Image.DecompressionBombError):
        raise damaged() from None
    if _digest(pixels) != stored.digest:
        raise damaged()
    return pixels


def damaged() -> DatasetUnavailableError:
    return DatasetUnavailableError("the stored dataset is damaged; upload it again")


def _shape(pixels: Pixels) -> Shape:
    height, width, channels = pixels.shape
    return height, width, channels


def _digest(pixels: Pixels) -> str:
    return _hash(str(pixels.shape).encode() + pixels.tobytes())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
