"""Cut very large datasets down to the images that a job may use."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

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
    held_out: dict[Part, list[ImageClass]] = {
        part: _sample(
            judged.parts[part], int(_HELD_OUT_SHARE * most), task.ways, task.queries, task
        )
        for part in ("validation", "test")
    }
    left = most - sum(len(each.images) for classes in held_out.values() for each in classes)
    trained = [
        _sample(x.parts["train"], left // len(datasets), task.train_ways, task.train_queries, task)
        for x in datasets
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
    if sum(len(each.images) for each in classes) <= most:
        return classes
    fewest = max(_FEWEST_OF_A_CLASS, task.shots + queries)
    # By group, since some test episodes stay within one.
    by_lot = sorted(classes, key=lambda each: _lot(each.group or each.name))
    names = {each.name for each in by_lot[: max(most // fewest, ways)]}
    kept = [each for each in classes if each.name in names]
    # Images lie in the order of their digests, so a class's first are a fair sample of it.
    return [each.subset(slice(max(most // len(kept), fewest))) for each in kept]


def _lot(name: str) -> bytes:
    return hashlib.sha256(f"sample {name}".encode()).digest()


def _images(datasets: Sequence[Dataset]) -> int:
    return sum(len(x.images) for each in datasets for part in each.parts.values() for x in part)
