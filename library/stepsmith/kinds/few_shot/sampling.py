"""Cut very large datasets down to the images that a job may use."""

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from stepsmith.core.parts import Part
from stepsmith.data.images.dataset import Dataset, ImageClass
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec

_HELD_OUT_SHARE = 0.25
"""The most that validation takes, and the test too. Training has the rest."""
_FEWEST_OF_A_CLASS = 20
"""Classes are left out before each has fewer images than this."""
_SAMPLED = (
    "The job used a sample of {:,} of the {:,} images, to save time. "
    "Raise task.max_images to use more."
)


def sampled(datasets: Sequence[Dataset], task: FewShotTaskSpec) -> list[Dataset]:
    """The sample does not depend on the seed, so that jobs share their features."""
    most, before = task.max_images, _images(datasets)
    if most is None or before <= most:
        return list(datasets)
    judged, *extras = datasets
    # Extra datasets must not change the test, whose episodes are drawn again without them.
    share = int(_HELD_OUT_SHARE * most) if _images([judged]) > most else most
    held_out: dict[Part, list[ImageClass]] = {
        part: _sample(judged.parts[part], share, task.ways, task.queries, task)
        for part in ("validation", "test")
    }
    left = max(most - sum(map(_count, held_out.values())), most // 2)
    each = _largest_cap([_count(x.parts["train"]) for x in datasets], left)
    trained = [
        _sample(x.parts["train"], each, task.train_ways, task.train_queries, task) for x in datasets
    ]
    judged = replace(judged, parts=held_out | {"train": trained[0]})
    extras = [
        replace(x, parts=x.parts | {"train": y}) for x, y in zip(extras, trained[1:], strict=True)
    ]
    if (after := _images([judged, *extras])) < before:
        judged = replace(judged, caveats=(*judged.caveats, _SAMPLED.format(after, before)))
    return [judged, *extras]


def _sample(
    classes: list[ImageClass], most: int, ways: int, queries: int, task: FewShotTaskSpec
) -> list[ImageClass]:
    """About `most` images, and never too few for an episode."""
    if _count(classes) <= most:
        return classes
    fewest = max(_FEWEST_OF_A_CLASS, task.shots + queries)
    # By group, since some test episodes stay within one.
    by_lot = sorted(classes, key=lambda each: _lot(each.group or each.name))
    needed = list(accumulate(min(len(each.images), fewest) for each in by_lot))
    names = {each.name for each in by_lot[: max(bisect_right(needed, most), ways)]}
    kept = [each for each in classes if each.name in names]
    cap = max(_largest_cap([len(each.images) for each in kept], most), fewest)
    # Images lie in the order of their digests, so a class's first are a fair sample of it.
    return [each.subset(slice(cap)) for each in kept]


def _largest_cap(sizes: Sequence[int], most: int) -> int:
    """That keeps their sum within `most`. What small ones leave unused goes to the others."""
    caps = range(1, max(sizes) + 1)
    return bisect_right(caps, most, key=lambda cap: sum(min(size, cap) for size in sizes))


def _count(classes: Sequence[ImageClass]) -> int:
    return sum(len(each.images) for each in classes)


def _lot(name: str) -> bytes:
    return hashlib.sha256(f"sample {name}".encode()).digest()


def _images(datasets: Sequence[Dataset]) -> int:
    return sum(_count(part) for each in datasets for part in each.parts.values())
