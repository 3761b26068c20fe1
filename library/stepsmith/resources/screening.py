"""Take out of the validation and test parts every image that φ has seen, and every copy of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import Part
from stepsmith.data.images.dataset import Dataset, ImageClass, joined_sketches
from stepsmith.data.images.marks import marks_of, recognised
from stepsmith.data.images.seen import SeenDataset, unpacked
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.resources.history import History, Use
from stepsmith.resources.naming import shared_name

_HELD_OUT: tuple[Part, ...] = ("validation", "test")


def screened(use: Use, datasets: Mapping[str, Dataset], earlier: Weights | None) -> list[Dataset]:
    """The datasets that a spec names, in its order. Their training parts stay as they are."""
    history, result = History(use, datasets, earlier), []
    for place, (name, dataset) in enumerate(datasets.items()):
        parts, caveats = dict(dataset.parts), []
        for part in _HELD_OUT:
            kept = _unseen(dataset, part, history.apart_from(name))
            before = _count(dataset.parts[part])
            if _count(kept) == before:
                continue
            parts[part] = [each for each in kept if len(each.images) >= use.fewest_images]
            classes = len(parts[part]) * (4 if dataset.rotations else 1)
            if classes < use.fewest_classes and part in use.judged_parts:
                raise _too_few(name, part, before - _count(kept), before, use)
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


def _too_few(name: str, part: Part, seen: int, images: int, use: Use) -> InputError:
    classes, each = use.fewest_classes, use.fewest_images
    wanted = f"{classes} classes of {each} images" if classes > 1 else "one"
    return InputError(
        f"φ has seen {seen} of the {images} {part} images of {name[:200]}, or copies of them, and "
        f"the rest are too few, as it takes at least {wanted}. Use new images, or the very split "
        "that φ was trained on (the same files and seed). If the dataset holds copies of its own "
        "images, upload it again, which keeps one of each"
    )
