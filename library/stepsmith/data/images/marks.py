"""Marks, by which an image or a copy of it is recognised without being kept.

A code is 128 random projections of a sketch, of which only the parity is kept (Boufounos and
Rane's universal quantisation). Copies agree in most bits. Any two other images agree in about half,
however they differ, so a code says nothing of an image to someone who has no near copy of it.

Different images that share a template are as close as copies usually are. So an image with several
close neighbours in its dataset gets a second, stricter code, and only a match with that is sure.

Weights files hold marks, so every constant that shapes a code is part of their format.
"""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.images.neighbours import nearest
from stepsmith.data.images.sketches import WAVES, Floats, Sketches, squared_frequencies

Marks: TypeAlias = NDArray[np.void]
Codes: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]

MARK = np.dtype(
    [("mean", "u1"), ("level", "u1"), ("at", "u1"), ("grade", "u1"), ("code", "<u8", 2)]
)
"""An image is coded `at` its own `level`, and at the lowest for copies that are smaller."""

_LEVELS = (8, 12, 16, 24)
"""The sides at which images are compared. An image's level is the largest that it fills."""
_BITS = 128
_MOST_WRONG_BITS = 25
"""Unrelated codes come this close once in a trillion pairs."""
_DOUBTFUL, _LOOSE = 0, 1
_STEPS = np.array([0.55, 0.55, 0.28, 0.14, 0.07, 0.035, 0.001])
"""For each grade. Images match if they are within about a quarter of the step."""
_SAFE_GAP = 0.23
"""A loose code cannot match an image that is farther away than this."""
_MOSTLY = 2 / 3
_STEP_FOR_A_GAP, _CROWD = 1.2, 5
"""A sure code's step is at most this many times the distance to the image's fifth neighbour.

Fewer neighbours may be the image's own copies or variants.
"""
_FADE = 3.0
_BLURS = (0.0, -0.5, 0.5, -1.0, 1.0)
"""A copy is also tried sharper and softer, since resizing changes that."""
_MOST_MEAN_DIFFERENCE = 4
_ORDERS, _NEIGHBOURS = 64, (-2, -1, 0, 1)
_DOUBTS_THAT_A_SURE_MATCH_SETTLES = 3

# From a hash, since NumPy's generators may change between its releases.
_RANDOM = np.frombuffer(hashlib.shake_128(b"marks").digest((WAVES**2 + 1) * _BITS), np.uint8)
_OFFSETS, _DIRECTIONS = _RANDOM[:_BITS] / 128, _RANDOM[_BITS:].reshape(-1, _BITS) % 2 * 2.0 - 1


class Matches(NamedTuple):
    """For each image, how it compares with the marked ones."""

    sure: Flags
    """It is one of them, or a copy: much closer to one than they are to each other."""
    possible: Flags
    """It is as close to one as a copy can be. This includes the sure matches."""

    @property
    def likely(self) -> Flags:
        """Doubtful matches count as copies among many sure ones. Alone, they show a template."""
        doubts, sure = np.count_nonzero(self.possible & ~self.sure), np.count_nonzero(self.sure)
        return self.possible if doubts <= _DOUBTS_THAT_A_SURE_MATCH_SETTLES * sure else self.sure


def marks_of(sketches: Sketches) -> Marks:
    """Sorted, so that they show neither the order of the images nor their classes."""
    # The search for neighbours depends on the order too.
    sketches = np.unique(sketches.view(f"V{sketches.itemsize}")).view(sketches.dtype)
    levels, found = _levels(sketches), [np.empty(0, MARK)]
    for at in _LEVELS:
        if len(coded := sketches[(levels == at) | (at == _LEVELS[0])]):
            found.append(_marks_at(coded, at))
    marks = np.concatenate(found)
    return marks[np.lexsort([*marks["code"].T, marks["mean"]])]


def _marks_at(sketches: Sketches, at: int) -> Marks:
    points = _points(sketches, at)
    gaps = nearest(points.astype(np.float32), _CROWD, np.random.default_rng(0))[1]
    grades = _LOOSE + (_STEPS[_LOOSE:-1] > _STEP_FOR_A_GAP * gaps[:, -1:]).sum(axis=1)
    # Where many images have a close neighbour, a new image may come as close to any of the rest.
    if (is_apart := gaps[:, 0] > _SAFE_GAP).mean() > _MOSTLY:
        grades[is_apart] = _LOOSE
    marks = np.empty(len(sketches), MARK)
    marks["mean"], marks["level"], marks["at"] = _means(sketches), _levels(sketches), at
    marks["grade"], marks["code"] = grades, _codes(points, _STEPS[grades, None])
    doubtful = marks[crowded := grades > _LOOSE]
    doubtful["grade"], doubtful["code"] = _DOUBTFUL, _codes(points[crowded], _STEPS[_DOUBTFUL])
    return np.concatenate([marks, doubtful])


def recognised(sketches: Sketches, marks: Marks) -> Matches:
    sure, possible = np.zeros((2, len(sketches)), bool)
    for rows, at, marked in _comparisons(_levels(sketches), marks):
        # Most images match no loose code, and so need not be tried with the stricter ones.
        rows = rows[_matching(sketches[rows], at, _LOOSE, marked[marked["grade"] <= _LOOSE])]
        possible[rows] = True
        for grade in range(_LOOSE, len(_STEPS)):
            rows = rows[~sure[rows]]
            sure[rows] = _matching(sketches[rows], at, grade, marked[marked["grade"] == grade])
    return Matches(sure, possible)


def _comparisons(
    levels: NDArray[np.intp], marks: Marks
) -> Iterator[tuple[NDArray[np.intp], int, Marks]]:
    """Images, the level to code them at, and the marks to compare them with."""
    for level in _LEVELS:
        marked = marks[marks["level"] == level]
        for which, at in [(levels >= level, level), (levels < level, _LEVELS[0])]:
            yield np.flatnonzero(which), at, marked[marked["at"] == at]


def _matching(sketches: Sketches, at: int, grade: int, marks: Marks) -> Flags:
    if not (len(sketches) and len(marks)):
        return np.zeros(len(sketches), bool)
    codes = np.concatenate([_codes(_points(sketches, at, x), _STEPS[grade]) for x in _BLURS])
    means, others = np.tile(_means(sketches), len(_BLURS)), np.ascontiguousarray(marks["code"])
    matched = _has_a_match(codes, means, others, marks["mean"].astype(np.intp))
    return np.asarray(matched.reshape(len(_BLURS), -1).any(axis=0))


def _has_a_match(
    codes: Codes, means: NDArray[np.intp], others: Codes, other_means: NDArray[np.intp]
) -> Flags:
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


def _points(sketches: Sketches, level: int, blur: float = 0.0) -> Floats:
    """[images, waves], each of length 1."""
    frequencies = squared_frequencies(level, level)[:WAVES, :WAVES].astype(np.float64)
    # Broad waves count less, as images of one kind share them; fine ones, as copies lose them.
    weights = np.sqrt(frequencies) * np.exp(-(_FADE + blur) * frequencies)
    waves = (sketches["waves"][:, :level, :level] * weights).reshape(-1, weights.size)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) + 1e-2  # A blank image stays zero.
    return np.asarray(waves)


def _codes(points: Floats, step: Floats) -> Codes:
    steps = np.floor(points @ _DIRECTIONS[: points.shape[1]] / step + _OFFSETS).astype(np.int16)
    return np.packbits(steps & 1, axis=1).view("<u8")


def _means(sketches: Sketches) -> NDArray[np.intp]:
    means: NDArray[np.intp] = sketches["waves"][:, 0, 0].round().astype(np.intp)
    return means


def _levels(sketches: Sketches) -> NDArray[np.intp]:
    filled = np.searchsorted(_LEVELS[1:], sketches["side"], "right")
    return np.take(_LEVELS, filled)
