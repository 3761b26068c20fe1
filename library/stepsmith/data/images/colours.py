"""An image's colours in sRGB, whether its file names them by an ICC profile or by numbers.

HEIC and AVIF can use the numbers of ITU-T H.273, in a box called `nclx`. Their decoders leave the
pixels in those colours.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

_SRGB_PRIMARIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_WIDE_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_WHITE = (0.3127, 0.3290)
_PQ_WHITE, _HLG_WHITE = 203 / 10_000, 0.265
"""The light of white paper in an HDR image, by ITU-R BT.2408. Brighter highlights are clipped."""

Levels = NDArray[np.floating]


class Nclx(NamedTuple):
    primaries: int
    transfer: int


def colour_space_of(image: Image.Image) -> bytes | Nclx | None:
    """None for sRGB. As in viewers, a profile overrules the numbers."""
    if profile := image.info.get("icc_profile"):
        return bytes(profile)
    if image.format == "AVIF" and "nclx_profile" not in image.info:
        image.info["nclx_profile"] = _nclx_in_avif(image)
    if box := image.info.get("nclx_profile"):
        nclx = Nclx(box["color_primaries"], box["transfer_characteristics"])
        if nclx.primaries in _WIDE_PRIMARIES or nclx.transfer in _HDR_TO_LIGHT:
            return nclx
    return None


def _nclx_in_avif(image: Image.Image) -> dict[str, int] | None:
    """Pillow drops the box, but libheif reads it, since the two formats share their container."""
    import pillow_heif

    if file := getattr(image, "fp", None):  # Pillow lets go of it once the pixels are loaded
        with suppress(ValueError, SyntaxError, RuntimeError, EOFError):
            box: dict[str, int] | None = pillow_heif.open_heif(file).info.get("nclx_profile")
            return box
    return None


def in_srgb(image: Image.Image, space: bytes | Nclx | None) -> Image.Image:
    if isinstance(space, Nclx):
        return _from_nclx(image.convert("RGB"), space)
    if space and (transform := _transform(space, image.mode)):
        image = transform.apply(image)
    return image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    with suppress(ImageCms.PyCMSError):  # viewers, too, ignore a profile that does not fit
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    return None


def _from_nclx(image: Image.Image, nclx: Nclx) -> Image.Image:
    light_of_level = _HDR_TO_LIGHT.get(nclx.transfer, _srgb_to_light)(np.arange(256) / 255)
    primaries = _WIDE_PRIMARIES.get(nclx.primaries, _SRGB_PRIMARIES)
    to_srgb = np.linalg.solve(_to_xyz(_SRGB_PRIMARIES), _to_xyz(primaries))
    light = (light_of_level[np.asarray(image)] @ to_srgb.T).clip(0, 1)
    levels = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray(np.round(255 * levels).astype(np.uint8))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> Levels:
    """The matrix from linear RGB, scaled so that equal parts give white."""
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _WHITE)]).T
    return np.asarray(xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3]))


def _srgb_to_light(levels: Levels) -> Levels:
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def _pq_to_light(levels: Levels) -> Levels:
    """This curve and the next are those of ITU-R BT.2100."""
    root = levels ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(ratio ** (1 / 0.1593017578125) / _PQ_WHITE)


def _hlg_to_light(levels: Levels) -> Levels:
    bright = (np.exp((levels - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(levels <= 0.5, levels**2 / 3, bright) / _HLG_WHITE


_HDR_TO_LIGHT: dict[int, Callable[[Levels], Levels]] = {16: _pq_to_light, 18: _hlg_to_light}
