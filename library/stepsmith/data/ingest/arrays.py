"""An `.npz` of `images` and `labels`. Nothing in it is unpickled."""

import zipfile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.images import viewing
from stepsmith.data.ingest import limits
from stepsmith.errors import InputError


class LabelledArrays(NamedTuple):
    images: NDArray[Any]
    labels: list[str]
    white: float


def is_npz(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    return bool(names) and all(name.endswith(".npy") and "/" not in name for name in names)


def read_npz(archive: zipfile.ZipFile) -> LabelledArrays:
    images, labels = read_array(archive, "images"), read_array(archive, "labels")
    if images.ndim not in (3, 4) or not len(images):
        raise InputError(
            f"`images` should be [images, height, width], perhaps with channels, not {images.shape}"
        )
    if labels.shape not in ((len(images),), (len(images), 1)):
        raise InputError(
            f"`labels` should hold one label for each of {len(images)} images, not {labels.shape}"
        )
    height, width = viewing.as_picture(images[0]).shape[:2]
    limits.Tally().add(entries=len(images), pixels=len(images) * height * width)
    limits.refuse_above(viewing.MAX_IMAGE_PIXELS, height * width, "pixels in one image")
    # Arrays do not say what white is. It is taken from them all, so that a dark image stays dark.
    darkest, brightest = (float(each.reduce(images, axis=None)) for each in (np.fmin, np.fmax))
    viewing.check_black(darkest, brightest)
    is_like_digits = 1 < brightest <= 16 and brightest.is_integer() and images.dtype != np.uint16
    white = 16.0 if is_like_digits else viewing.likely_white(brightest)
    if images.dtype == np.uint8:
        white = 255.0
    return LabelledArrays(images, [_text(label) for label in labels.ravel().tolist()], white)


def read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    found = [each.removesuffix(".npy") for each in archive.namelist()]
    if name not in found:
        raise InputError(f"an .npz needs the arrays `images` and `labels`; it has {found[:10]}")
    member = archive.getinfo(f"{name}.npy")
    limits.refuse_above(limits.MAX_ARRAY_BYTES, member.file_size, "bytes in one array")
    try:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"`{name}` should be an array of numbers or text: {error}") from None


def _text(label: object) -> str:
    """Empty for a missing label: NaN, or a missing date."""
    if label is None or label != label:
        return ""
    raw = label if isinstance(label, bytes) else str(label).encode(errors="backslashreplace")
    return raw.decode(errors="backslashreplace")[: limits.MAX_PATH_LENGTH]
