"""Whether saving and resizing explain the difference between two images.

Their noise is spread over the image, and is strongest near the edges that both images have. A real
difference is larger, or is gathered in one place. benchmarks/copies.py measures the thresholds.
"""

import numpy as np
from PIL import Image

from stepsmith.data.images.encodings import Encoding, rounding_variances
from stepsmith.data.images.sketches import Floats, plane_of, squared_frequencies, waves_of

_FADE = 1.5
"""Fine waves count less, as encoders and resizing filters change them most."""
_COLOUR_FADE = 24.0
"""Encoders keep only the broad waves of colour."""
_MOST_BLUR = 1.5
_TIMES_THE_ROUNDING = 1.5

_MOST_DIFFERENCE = 0.10
"""For losses that no file declares: the root mean square, as a share of the images' contrast."""
_MOST_DIFFERENCE_IF_TINY, _TINY_PIXELS = 0.08, 12 * 12
"""In so few pixels, different images come closer: two of scikit-learn's digits differ by 0.084."""
_MOST_TINT = 8
"""The average difference in colour, in levels."""

# At any one place, the difference may exceed the rounding by the sum of these three.
_LEVELS = 3.0
_TIMES_THE_AVERAGE = 5.0
_SHARE_OF_AN_EDGE = 0.2
_EDGE_WINDOW = (1, 13, 13)
"""A JPEG's ripples fill the block of 8×8 pixels that an edge crosses."""


def are_close(one: Floats, other: Floats, encodings: tuple[Encoding, Encoding]) -> bool:
    """Each image is as `planes_of` gives it."""
    if _are_close(one, other, encodings):
        return True
    # Some programs shrink an image by sampling it without a filter.
    small, large = sorted((one, other), key=lambda planes: planes[0].size)
    samples = (
        np.stack([_sampled(plane, small[0].shape, sampling) for plane in large])
        for sampling in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR)
    )
    return small[0].size < large[0].size and any(_are_close(small, x, encodings) for x in samples)


def _sampled(plane: Floats, shape: tuple[int, ...], sampling: Image.Resampling) -> Floats:
    image, size = Image.fromarray(plane), (shape[1], shape[0])
    return np.asarray(image.transform(size, Image.Transform.EXTENT, (0, 0, *image.size), sampling))


def _are_close(one: Floats, other: Floats, encodings: tuple[Encoding, Encoding]) -> bool:
    """They are compared in the waves that the smaller of them can hold."""
    rows, columns = map(min, one.shape[1:], other.shape[1:])
    a, b = np.zeros((2, max(len(one), len(other)), rows, columns), np.float32)
    a[: len(one)], b[: len(other)] = waves_of(one, rows, columns), waves_of(other, rows, columns)
    frequencies = squared_frequencies(rows, columns)
    weights = np.exp(-_FADE * frequencies)
    a, b = a * weights, b * weights
    if encodings[0].size != encodings[1].size:
        # A resizing filter weakens each wave by about its squared frequency. That much is allowed.
        blur = frequencies * (a + b) / 2
        amount = np.vdot(a[0] - b[0], blur[0]) / (np.vdot(blur[0], blur[0]) + 1e-6)
        blur *= np.clip(amount, -_MOST_BLUR, _MOST_BLUR)
        a, b = a - blur / 2, b + blur / 2
    rounding = np.add(*(rounding_variances(each, rows, columns) for each in encodings))
    # One encoding rounds one image the same way each time, so it explains no difference.
    rounding *= np.square(_TIMES_THE_ROUNDING * weights) * (encodings[0] != encodings[1])
    if not _is_close_overall(a[0], b[0], rounding):
        return False
    for waves in (a, b):
        waves[1:] *= np.exp((_FADE - _COLOUR_FADE) * frequencies)
    return _is_close_everywhere(plane_of(a), plane_of(b), np.sqrt(rounding.sum()))


def _is_close_overall(a: Floats, b: Floats, rounding: Floats) -> bool:
    """Each wave's squared difference is set against the variance that is allowed for it."""
    contrast = np.linalg.norm((a + b).ravel()[1:]) / 2
    share = _MOST_DIFFERENCE_IF_TINY if a.size < _TINY_PIXELS else _MOST_DIFFERENCE
    allowed = rounding + (share * contrast + 0.01) ** 2 / a.size
    return bool(np.mean(np.square(a - b) / allowed) <= 1)


def _is_close_everywhere(a: Floats, b: Floats, rounding: float) -> bool:
    from scipy import ndimage  # It would slow each command's start.

    apart = np.abs(a - b)
    average = apart.mean(axis=(1, 2), keepdims=True)
    edges = np.minimum(*(ndimage.morphological_gradient(each, _EDGE_WINDOW) for each in (a, b)))
    allowed = rounding + _LEVELS + _TIMES_THE_AVERAGE * average + _SHARE_OF_AN_EDGE * edges
    return bool((apart <= allowed).all() and (average[1:] <= _MOST_TINT).all())
