"""An image as a viewer shows it, whatever its format, colour mode, bit depth and rotation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from os import PathLike
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from stepsmith.data.images.colours import Nclx, colour_space_of, in_srgb
from stepsmith.errors import InputError

Pixels: TypeAlias = NDArray[np.uint8]
ImageFile: TypeAlias = str | PathLike[str] | IO[bytes]

MAX_IMAGE_PIXELS = 80_000_000
THUMBNAIL_SIDE = 128
LARGEST_SIDE = 224
"""Datasets store images at these sizes, so every image passes through one of them."""

_UNKNOWN = "is not a PNG, JPEG, HEIC, AVIF, WebP, BMP, TIFF, PGM or GIF image, or it is damaged"
_OVERSHOOT = 0.125  # resizing in floats leaves values a little past black and white
_DIMMEST_DEEP_IMAGE = 1024  # four grey levels, once it is in eight bits
_PAPER = 200
_TOO_LARGE = f"has more than {MAX_IMAGE_PIXELS:,} pixels"

# Pillow warns only of images that are past our own limit, and are refused with a better message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@cache
def _formats() -> tuple[str, ...]:
    """Pillow reads many more, some of them by running other programs."""
    import pillow_heif  # It would slow each command's start.

    pillow_heif.register_heif_opener()
    # AVIF precedes HEIF, whose plug-in also claims some AVIF files but cannot decode them.
    return "JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF", "AVIF", "HEIF"


@contextmanager
def opened(file: ImageFile) -> Iterator[Image.Image]:
    """Whatever is wrong with the image, on opening or in the block, becomes an `InputError`."""
    formats = _formats()
    try:
        # Given a path, Pillow maps the file into memory, and then garbles a rotated TIFF.
        with (
            open(file, "rb") if isinstance(file, str | PathLike) else nullcontext(file) as stream,
            Image.open(stream, formats=formats) as image,
        ):
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise InputError(_TOO_LARGE)
            yield image
    except (InputError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise InputError(_UNKNOWN) from None
    except Image.DecompressionBombError:
        raise InputError(_TOO_LARGE) from None
    except Exception as error:  # decoders raise errors of every kind on damaged files
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"cannot be read: {cause}") from error


def reduced(image: Image.Image, *sides: int) -> list[Pixels]:
    """For each side, the image with its height and its width each shrunk to at most that.

    Each is [height, width, 3], or [height, width, 1] if it has no colour.
    """
    space = colour_space_of(image)
    image = _in_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return [_shrunk(image, side, space) for side in sides]


def _shrunk(image: Image.Image, side: int, space: bytes | Nclx | None) -> Pixels:
    size = min(image.width, side), min(image.height, side)
    image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    if image.mode == "L":
        return np.asarray(image)[..., None]
    pixels = np.asarray(in_srgb(image, space))
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Upright too. Pillow's own conversion would clip deep images instead of scaling them."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        array = np.asarray(image)
        return from_array(array, likely_white(array.max()))
    return image


def as_picture(array: NDArray[Any]) -> NDArray[Any]:
    """[height, width], or [height, width, 3 or 4]."""
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)  # as PyTorch has them
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if not is_picture or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            "an image array holds numbers as [height, width] or [height, width, 1, 3 or 4], "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array


def white_of(array: NDArray[Any], array_max: float) -> float:
    if array.dtype == np.uint8:
        return 255.0
    if array.dtype == np.uint16:
        return likely_white(array.max())
    return 1.0 if array.max() <= 1 + _OVERSHOOT else array_max


def likely_white(brightest: float) -> float:
    """Deep formats often hold 8-bit values, which would all be black at their own scale."""
    return next((white for white in (1.0, 255.0) if brightest <= white * (1 + _OVERSHOOT)), 65535.0)


def check_black(darkest: float, brightest: float) -> None:
    if darkest < -_OVERSHOOT * max(brightest, 0):
        raise InputError(
            f"an image's values run from 0, which is black, not from {darkest:g} to {brightest:g}; "
            "undo any normalisation, as (images + 1) / 2 does for values from -1 to 1"
        )


def is_on_paper(images: Pixels) -> bool:
    """Whether most of the edge of these images, [images, height, width, channels], is white."""
    edge = np.concatenate([images[:, [0, -1]].ravel(), images[:, :, [0, -1]].ravel()])
    return bool(2 * np.count_nonzero(edge >= _PAPER) > len(edge))


def from_array(array: NDArray[Any], white: float) -> Image.Image:
    darkest, brightest = float(array.min()), float(array.max())
    check_black(darkest, brightest)
    if not brightest <= white * (1 + _OVERSHOOT):
        whites = "1" if white == 1 else f"1 or to {white:g}"
        raise InputError(
            f"an image's values run from 0 to {whites}, not from {darkest:g} to {brightest:g}"
        )
    if white > 255 and darkest < brightest < _DIMMEST_DEEP_IMAGE:
        raise InputError(
            f"has 16 bits but reaches only {brightest:g} of {white:g}, so that it would be black; "
            "scale its values to fill 8 or 16 bits"
        )
    return Image.fromarray(np.round(array * np.float32(255 / white)).clip(0, 255).astype(np.uint8))
