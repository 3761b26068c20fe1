"""Take out of the validation and test parts every image that φ has seen, and every copy of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.dataset import Dataset, ImageClass, joined_sketches
from stepsmith.data.facts import Part
from stepsmith.data.marks import marks_of, recognised
from stepsmith.data.seen import SeenDataset, unpacked
from stepsmith.errors import InputError
from stepsmith.spec import JobSpec
from stepsmith.spec.episodes import judged_parts
from stepsmith.spec.named import shared_name
from stepsmith.spec.tasks import FewShotTaskSpec
from stepsmith.tasks.history import History
from stepsmith.weights import Weights

_HELD_OUT: tuple[Part, ...] = ("validation", "test")


class _Needs(NamedTuple):
    """What a held-out part must keep."""

    classes: int
    images: int
    """Of each of those classes."""


def screened(
    spec: JobSpec, datasets: Mapping[str, Dataset], earlier: Weights | None
) -> list[Dataset]:
    """The datasets that a spec names, in its order. Their training parts stay as they are."""
    history, task, result = History(spec, datasets, earlier), spec.task, []
    needs = _Needs(task.ways, task.shots + 1) if isinstance(task, FewShotTaskSpec) else _Needs(1, 1)
    for place, (name, dataset) in enumerate(datasets.items()):
        parts, caveats = dict(dataset.parts), []
        for part in _HELD_OUT:
            kept = _unseen(dataset, part, history.apart_from(name))
            before = _count(dataset.parts[part])
            if _count(kept) == before:
                continue
            parts[part] = [each for each in kept if len(each.images) >= needs.images]
            classes = len(parts[part]) * (4 if dataset.rotations else 1)
            if classes < needs.classes and part in _used_parts(spec):
                raise _too_few(name, part, before - _count(kept), before, needs)
            caveats.append(
                f"{before - _count(parts[part])} of the {before} {part} images of "
                f"{shared_name(name, place)} were left out, because φ has seen them or copies of "
                "them, or too little of their class was left."
            )
        result.append(replace(dataset, parts=parts, caveats=tuple(caveats)))
    return [history.recorded_in(result[0]), *result[1:]]


def for_training_beside(extra: Dataset, judged: Dataset) -> Dataset:
    """The training part alone, less any image by which `judged` validates or tests."""
    held_out = [each for part in _HELD_OUT for each in judged.parts[part]]
    contents = {image.tobytes() for each in held_out for image in each.images}
    classes = extra.parts["train"]
    is_held_out = np.array([x.tobytes() in contents for each in classes for x in each.images], bool)
    # A stopped job of 0.1.0 must keep its tasks, so there the copies leave the held-out parts.
    if not (extra.predates_marks and judged.predates_marks):
        is_held_out |= recognised(joined_sketches(classes), marks_of(joined_sketches(held_out)))
    train = [each.subset(~mask) for each, mask in _by_class(classes, is_held_out)]
    return replace(extra, parts={"train": train, "validation": [], "test": []})


def _unseen(dataset: Dataset, part: Part, others: Sequence[SeenDataset]) -> list[ImageClass]:
    """A φ may be selected on the same validation images again, but never tested on them."""
    classes = dataset.parts[part]
    is_seen = np.zeros(_count(classes), bool)
    for other in others if classes else []:
        for marks in (other.trained, other.validated) if part == "test" else (other.trained,):
            is_seen |= recognised(joined_sketches(classes), unpacked(marks))
    if dataset.unseen_classes and part == "test":
        # A class that is mostly known is no new class, and its other images may be missed copies.
        for _, mask in _by_class(classes, is_seen):
            mask |= 2 * mask.sum() > len(mask)
    is_seen |= _repeated(dataset, part)
    return [
        each.subset(~mask) if mask.any() else each for each, mask in _by_class(classes, is_seen)
    ]


def _repeated(dataset: Dataset, part: Part) -> NDArray[np.bool_]:
    """Images that have a copy in a less held-out part, or earlier in this one."""
    count = _count(dataset.parts[part])
    order = ("train", *_HELD_OUT[: _HELD_OUT.index(part) + 1])
    known = [x.originals for each in order for x in dataset.parts[each] if x.originals is not None]
    if not known:
        return np.zeros(count, bool)
    repeated = np.ones(len(originals := np.concatenate(known)), bool)
    repeated[np.unique(originals, return_index=True)[1]] = False
    return repeated[len(originals) - count :]


def _by_class(
    classes: Sequence[ImageClass], flags: NDArray[np.bool_]
) -> Iterator[tuple[ImageClass, NDArray[np.bool_]]]:
    ends = np.cumsum([len(each.images) for each in classes], dtype=int)
    return zip(classes, np.split(flags, ends), strict=False)


def _count(classes: Iterable[ImageClass]) -> int:
    return sum(len(each.images) for each in classes)


def _used_parts(spec: JobSpec) -> Sequence[Part]:
    return judged_parts(spec) if isinstance(spec.task, FewShotTaskSpec) else _HELD_OUT


def _too_few(name: str, part: Part, seen: int, images: int, needs: _Needs) -> InputError:
    wanted = f"{needs.classes} classes of {needs.images} images" if needs.classes > 1 else "one"
    return InputError(
        f"φ has seen {seen} of the {images} {part} images of {name[:200]}, or copies of them, and "
        f"the rest are too few, as it takes at least {wanted}. Use new images, or the very split "
        "that φ was trained on (the same files and seed). If the dataset holds copies of its own "
        "images, upload it again, which keeps one of each"
    )
