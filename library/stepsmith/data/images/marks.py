"""Marks, by which an image or a copy of it is recognised without being kept.

A code is 128 random projections of a sketch, of which only the parity is kept (Boufounos and
Rane's universal quantisation). Copies agree in most bits. Any two other images agree in about half,
however they differ, so a code says nothing of an image to someone who has no near copy of it.

Weights files hold marks, so every constant that shapes a code is part of their format.
"""

import hashlib
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.images.sketches import WAVES, Sketches, squared_frequencies

Marks: TypeAlias = NDArray[np.void]
Codes: TypeAlias = NDArray[np.uint64]

MARK = np.dtype([("mean", "u1"), ("level", "u1"), ("fine", "<u8", 2), ("coarse", "<u8", 2)])
"""The `fine` code is at the image's own level. The `coarse` one serves copies that are smaller."""

_LEVELS = (8, 12, 16, 24)
"""The sides at which images are compared. An image's level is the largest that it fills."""
_BITS = 128
_MOST_WRONG_BITS = 25
"""Unrelated codes come this close once in a trillion pairs."""
_STEP = 0.55
_FADE = 3.0
_BLURS = (0.0, -0.5, 0.5, -1.0, 1.0)
"""A copy is also tried sharper and softer, since resizing changes that."""
_MOST_MEAN_DIFFERENCE = 4
_ORDERS, _NEIGHBOURS = 64, (-2, -1, 0, 1)

# From a hash, since NumPy's generators may change between its releases.
_RANDOM = np.frombuffer(hashlib.shake_128(b"marks").digest((WAVES**2 + 1) * _BITS), np.uint8)
_OFFSETS, _DIRECTIONS = _RANDOM[:_BITS] / 128, _RANDOM[_BITS:].reshape(-1, _BITS) % 2 * 2.0 - 1


def marks_of(sketches: Sketches) -> Marks:
    """Sorted, so that they show neither the order of the images nor their classes."""
    marks = np.empty(len(sketches), MARK)
    marks["mean"], marks["level"] = _means(sketches), _levels(sketches)
    marks["coarse"] = _codes(sketches, _LEVELS[0])
    for level in _LEVELS:
        here = marks["level"] == level
        marks["fine"][here] = _codes(sketches[here], level)
    return marks[np.lexsort([*marks["fine"].T, marks["mean"]])]


def recognised(sketches: Sketches, marks: Marks) -> NDArray[np.bool_]:
    """For each image, whether it is one that was marked, or a copy of one."""
    found, means = np.zeros(len(sketches), bool), _means(sketches)
    for rows, level, marked_means, codes in _comparisons(_levels(sketches), marks):
        tried = np.tile(rows, len(_BLURS))
        ours = np.concatenate([_codes(sketches[rows], level, blur) for blur in _BLURS])
        found[tried[_has_a_match(ours, means[tried], codes, marked_means)]] = True
    return found


def _comparisons(
    levels: NDArray[np.intp], marks: Marks
) -> Iterator[tuple[NDArray[np.intp], int, NDArray[np.intp], Codes]]:
    """Images, the level to code them at, and the means and codes to compare them with."""
    for level in _LEVELS:
        marked = marks[marks["level"] == level]
        for which, at, code in [
            (levels >= level, level, "fine"),
            (levels < level, _LEVELS[0], "coarse"),
        ]:
            if len(marked) and which.any():
                codes = np.ascontiguousarray(marked[code])
                yield np.flatnonzero(which), at, marked["mean"].astype(np.intp), codes


def _has_a_match(
    codes: Codes, means: NDArray[np.intp], others: Codes, other_means: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """For each code, whether one of the others differs from it in few bits (Charikar, 2002).

    The others are sorted by their bits in many orders. In some of those, a near code begins with
    the same bits, and so lies next to it. The cost for a code does not depend on the data.
    """
    matched, rng = np.zeros(len(codes), bool), np.random.default_rng(0)
    bits, other_bits = (np.unpackbits(each.view(np.uint8), axis=1) for each in (codes, others))
    for _ in range(_ORDERS):
        chosen = rng.permutation(_BITS)[:56]
        order = np.argsort(keys := _sort_keys(other_bits, chosen, other_means), kind="stable")
        places = np.searchsorted(keys[order], _sort_keys(bits, chosen, means))
        for step in _NEIGHBOURS:
            near = order.take(places + step, mode="clip")
            wrong = np.bitwise_count(codes ^ others.take(near, axis=0))
            is_alike = np.abs(means - other_means[near]) <= _MOST_MEAN_DIFFERENCE
            matched |= is_alike & (wrong[:, 0] + wrong[:, 1] <= _MOST_WRONG_BITS)
    return matched


def _sort_keys(bits: NDArray[np.uint8], chosen: NDArray[np.intp], means: NDArray[np.intp]) -> Codes:
    """Seven bytes of bits, and then the mean, which alone tells blank images apart."""
    packed = np.packbits(bits.take(chosen, axis=1)).reshape(len(bits), -1)
    return np.column_stack([packed, means.astype(np.uint8)]).view(">u8")[:, 0].astype(np.uint64)


def _codes(sketches: Sketches, level: int, blur: float = 0.0) -> Codes:
    frequencies = squared_frequencies(level, level)[:WAVES, :WAVES].astype(np.float64)
    # Broad waves count less, as images of one kind share them; fine ones, as copies lose them.
    weights = np.sqrt(frequencies) * np.exp(-(_FADE + blur) * frequencies)
    waves = (sketches["waves"][:, :level, :level] * weights).reshape(-1, weights.size)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) + 1e-2  # A blank image stays zero.
    steps = np.floor(waves @ _DIRECTIONS[: weights.size] / _STEP + _OFFSETS).astype(np.int8)
    return np.packbits(steps & 1, axis=1).view("<u8")


def _means(sketches: Sketches) -> NDArray[np.intp]:
    means: NDArray[np.intp] = sketches["waves"][:, 0, 0].round().astype(np.intp)
    return means


def _levels(sketches: Sketches) -> NDArray[np.intp]:
    filled = np.searchsorted(_LEVELS[1:], sketches["side"], "right")
    return np.take(_LEVELS, filled)
