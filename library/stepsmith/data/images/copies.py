"""Which images of a dataset are copies of each other: the same, re-encoded or resized.

Outlines propose a few candidates for each image, and their pixels are compared. But two frames from
a fixed camera can be as close as an image and its copy. So two of these signs must hold as well:

- The images differ in their size or encoding.
- They have the same label.
- They are much closer to each other than to other images.
"""

import math
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from stepsmith.core import paths
from stepsmith.data.images.comparing import are_close
from stepsmith.data.images.encodings import Encoding
from stepsmith.data.images.neighbours import nearest
from stepsmith.data.images.sketches import Floats, planes_of, squared_frequencies, waves_of
from stepsmith.data.images.viewing import Pixels

_OUTLINE_WAVES, _COLOUR_WAVES = 8, 3
_OUTLINE_WEIGHTS = np.exp(-3 * squared_frequencies(_OUTLINE_WAVES, _OUTLINE_WAVES))
_MOST_OUTLINE_DIFFERENCE, _OUTLINE_LEVELS = 0.35, 3.0
"""Between candidates: a share of the contrast, and levels for images that have none."""
_CANDIDATES = 5
_STANDING_OUT = 0.3
"""A pair stands out if it is within this share of the distance to the last candidate."""
_PASSES = (False, True, False)
"""Whether each seeks only other encodings, which images of one template would crowd out."""
_MOST_REJECTIONS = 4
"""For each image. This bounds the cost where all images are alike."""
_BYTES_IN_MEMORY = 256 * 2**20


class _Image(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    encoding: Encoding
    outline: Floats


class CopyFinder(ExitStack):
    """Is shown each image once, and keeps it until the `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._images: dict[str, _Image] = {}
        # In the home, since the system's temporary folder is often memory.
        self._pixels = self.enter_context(
            tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(paths.home()))  # noqa: SIM115
        )

    def add(self, digest: str, thumbnail: Pixels, encoding: Encoding) -> None:
        if known := self._images.get(digest):
            # Pixels that a lossy file gave have its noise, in whatever other files they lie.
            lossiest = max(known.encoding, encoding, key=lambda each: (each.loss, each))
            self._images[digest] = known._replace(encoding=lossiest)
            return
        offset = self._pixels.seek(0, os.SEEK_END)
        self._images[digest] = _Image(offset, thumbnail.shape, encoding, _outline(thumbnail))
        self._pixels.write(thumbnail.tobytes())

    def originals(self, labels: Mapping[str, Set[str]] | None = None) -> dict[str, str]:
        """For each digest, that of the best among its copies, whatever order they came in.

        Without `labels`, all images count as having the same one.
        """
        digests = sorted(self._images, key=lambda x: (*_rank(self._images[x]), x))
        names = [{""} if labels is None else labels.get(x, set()) for x in digests]
        groups = self._groups([self._images[digest] for digest in digests], names)
        firsts = ((group, digests[min(group)]) for group in groups)
        return {digests[number]: first for group, first in firsts for number in group}

    def _groups(self, images: Sequence[_Image], labels: Sequence[Set[str]]) -> list[set[int]]:
        from scipy.cluster.hierarchy import DisjointSet  # It would double each command's start.

        groups, rng = DisjointSet(range(len(images))), np.random.default_rng(0)
        # For each group, one of its members in each of its encodings.
        members = [{image.encoding: number} for number, image in enumerate(images)]
        rejected: set[frozenset[int]] = set()
        rejections: Counter[int] = Counter()
        # Many copies fill each other's candidates, so each pass goes on with one of each group.
        for across_encodings in _PASSES if images else ():
            left = sorted(map(min, groups.subsets()))
            for one, other, stands_out in _candidates(images, left, across_encodings, rng):
                if groups.connected(one, other) or rejections[one] == _MOST_REJECTIONS:
                    continue
                ours, theirs = members[groups[one]], members[groups[other]]
                shared = min(ours.keys() & theirs.keys(), default=None)
                if (not shared) + bool(labels[one] & labels[other]) + stands_out < 2:
                    continue
                # Members of one encoding decide, so that a noisy copy cannot join two images.
                pair = (ours[shared], theirs[shared]) if shared else (one, other)
                if frozenset(pair) in rejected:
                    continue
                if self._are_close(images[pair[0]], images[pair[1]]):
                    groups.merge(one, other)
                    members[groups[one]].update(theirs if members[groups[one]] is ours else ours)
                else:
                    rejected.add(frozenset(pair))
                    rejections[one] += 1
        return list(groups.subsets())

    def _are_close(self, one: _Image, other: _Image) -> bool:
        return are_close(self._planes(one), self._planes(other), (one.encoding, other.encoding))

    def _planes(self, image: _Image) -> Floats:
        self._pixels.seek(image.offset)
        content = self._pixels.read(math.prod(image.shape))
        return planes_of(np.frombuffer(content, np.uint8).reshape(image.shape))


def _rank(image: _Image) -> tuple[int, int]:
    """The largest comes first, and then the one that has lost least."""
    return -math.prod(image.encoding.size), image.encoding.loss


def _outline(thumbnail: Pixels) -> Floats:
    """The broad waves of its brightness, and then the broadest of its colour."""
    waves = waves_of(planes_of(thumbnail), _OUTLINE_WAVES, _OUTLINE_WAVES) * _OUTLINE_WEIGHTS
    colour = np.zeros((2, _COLOUR_WAVES, _COLOUR_WAVES), np.float32)
    colour[: len(waves) - 1] = waves[1:, :_COLOUR_WAVES, :_COLOUR_WAVES]
    return np.concatenate([waves[0].ravel(), colour.ravel()])


def _candidates(
    images: Sequence[_Image], among: Sequence[int], across_encodings: bool, rng: np.random.Generator
) -> Iterator[tuple[int, int, bool]]:
    """Pairs whose outlines are near, the nearest first, and whether each stands out."""
    outlines = np.stack([images[number].outline for number in among])
    firsts: dict[Encoding, int] = {}
    kinds = np.array([firsts.setdefault(images[number].encoding, number) for number in among])
    found, distances = nearest(outlines, _CANDIDATES, rng, kinds if across_encodings else None)
    contrasts = np.linalg.norm(outlines[:, 1 : _OUTLINE_WAVES**2], axis=1, keepdims=True)
    near = np.nonzero(distances <= _MOST_OUTLINE_DIFFERENCE * contrasts + _OUTLINE_LEVELS)
    stands_out = (distances < _STANDING_OUT * distances[:, -1:]) & (not across_encodings)
    columns = np.take(among, near[0]), np.take(among, found[near]), stands_out[near]
    order = np.argsort(distances[near], kind="stable")
    return zip(*(column[order].tolist() for column in columns), strict=True)
