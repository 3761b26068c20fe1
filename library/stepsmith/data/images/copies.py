"""Which images of a dataset are copies of each other: the same, re-encoded or resized.

Sketches propose a few candidates for each image, and the pixels decide. The thresholds are
measured by benchmarks/copies.py.
"""

import math
import os
import tempfile
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from PIL import Image

from stepsmith.core import paths
from stepsmith.data.images.neighbours import nearest
from stepsmith.data.images.sketches import (
    Floats,
    brightness,
    plane_of,
    squared_frequencies,
    waves_of,
)
from stepsmith.data.images.viewing import Pixels

_MOST_DIFFERENCE = 0.10
"""The root mean square of the difference, as a share of the images' own contrast."""
_MOST_DIFFERENCE_IF_TINY, _TINY_PIXELS = 0.08, 12 * 12
"""In so few pixels, different images come closer: two of scikit-learn's digits differ by 0.084."""
_MOST_LOCAL_DIFFERENCE = 48
"""In grey levels, at any one place. A small mark makes another image."""
_MOST_TINT_DIFFERENCE = 8
_FADE = 1.5
"""Fine waves count less, as encoders and resizing filters change them most."""
_MOST_BLUR = 1.5

_OUTLINE_WAVES = 8
_OUTLINE_WEIGHTS = np.exp(-3 * squared_frequencies(_OUTLINE_WAVES, _OUTLINE_WAVES))
_MOST_OUTLINE_DIFFERENCE = {True: 0.15, False: 0.35}
"""Between candidates, by whether they are of one size. Resizing blurs the outline."""
_CANDIDATES = 3
_PASSES = 3
_MOST_REJECTIONS = 4
"""For each image. This bounds the cost where all images are alike."""
_BYTES_IN_MEMORY = 256 * 2**20


class _Image(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    outline: Floats
    tint: Floats
    """The broadest waves of its colour."""


class CopyFinder(ExitStack):
    """Is shown each image once, and keeps it in grey until the `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._images: dict[str, _Image] = {}
        # In the home, since the system's temporary folder is often memory.
        self._greys = self.enter_context(
            tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(paths.home()))  # noqa: SIM115
        )

    def add(self, digest: str, thumbnail: Pixels) -> None:
        if digest in self._images:
            return
        grey = brightness(thumbnail)
        outline = waves_of(grey, _OUTLINE_WAVES, _OUTLINE_WAVES) * _OUTLINE_WEIGHTS
        tint = waves_of(np.stack([thumbnail[..., 0] - grey, thumbnail[..., -1] - grey]), 2, 2)
        offset = self._greys.seek(0, os.SEEK_END)
        self._images[digest] = _Image(offset, grey.shape, outline.ravel(), tint)
        self._greys.write(grey.round().astype(np.uint8).tobytes())

    def originals(self) -> dict[str, str]:
        """For each digest, that of the largest among its copies, whatever order they came in."""
        from scipy.cluster.hierarchy import DisjointSet  # it would double each command's start

        digests = sorted(self._images, key=lambda x: (-math.prod(self._images[x].shape), x))
        images = [self._images[digest] for digest in digests]
        groups, rng = DisjointSet(range(len(images))), np.random.default_rng(0)
        rejected: list[set[int]] = [set() for _ in images]
        # Many copies fill each other's candidates, so each pass goes on with one of each group.
        for _ in range(_PASSES if images else 0):
            left = sorted(map(min, groups.subsets()))
            found = nearest(np.stack([images[n].outline for n in left]), _CANDIDATES, rng)
            for one, others in zip(left, np.take(left, found).tolist(), strict=True):
                for other in others:
                    is_settled = other in rejected[one] or one in rejected[other]
                    if is_settled or len(rejected[one]) == _MOST_REJECTIONS:
                        continue
                    if groups.connected(one, other) or not _may_be(images[one], images[other]):
                        continue
                    if _are_copies(self._grey(images[one]), self._grey(images[other])):
                        groups.merge(one, other)
                    else:
                        rejected[one].add(other)
        firsts = ((group, digests[min(group)]) for group in groups.subsets())
        return {digests[number]: first for group, first in firsts for number in group}

    def _grey(self, image: _Image) -> Floats:
        self._greys.seek(image.offset)
        content = self._greys.read(math.prod(image.shape))
        return np.frombuffer(content, np.uint8).reshape(image.shape).astype(np.float32)


def _may_be(one: _Image, other: _Image) -> bool:
    apart, shapes = one.outline - other.outline, one.outline[1:]
    most = _MOST_OUTLINE_DIFFERENCE[one.shape == other.shape]
    is_near = apart @ apart <= most**2 * (shapes @ shapes) + 1  # Encoders round to a grey level.
    return bool(is_near and np.abs(one.tint - other.tint).max() <= _MOST_TINT_DIFFERENCE)


def _are_copies(one: Floats, other: Floats) -> bool:
    """Some programs shrink an image by sampling it without a filter, so that is tried too."""
    if _are_close(one, other):
        return True
    small, large = sorted((one, other), key=np.size)
    image, size = Image.fromarray(large), small.shape[::-1]
    samples = (
        image.transform(size, Image.Transform.EXTENT, (0, 0, *image.size), sampling)
        for sampling in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR)
    )
    return small.size < large.size and any(_are_close(small, np.asarray(x)) for x in samples)


def _are_close(one: Floats, other: Floats) -> bool:
    """They are compared in the waves that the smaller of them can hold."""
    rows, columns = map(min, one.shape, other.shape)
    frequencies = squared_frequencies(rows, columns)
    weights = np.exp(-_FADE * frequencies)
    a, b = (waves_of(each, rows, columns) * weights for each in (one, other))
    mean, difference = (a + b) / 2, a - b
    if one.shape != other.shape:
        # A resizing filter weakens each wave by about its squared frequency. That much is allowed.
        blur = frequencies * mean
        amount = np.vdot(difference, blur) / (np.vdot(blur, blur) + 1e-6)
        difference -= np.clip(amount, -_MOST_BLUR, _MOST_BLUR) * blur
    contrast = np.linalg.norm(mean.ravel()[1:])
    most = _MOST_DIFFERENCE_IF_TINY if mean.size < _TINY_PIXELS else _MOST_DIFFERENCE
    return bool(
        np.linalg.norm(difference) <= most * contrast + 0.01
        and np.abs(plane_of(difference)).max() <= _MOST_LOCAL_DIFFERENCE
    )
