"""Take out of the validation and test parts every image that φ has seen, and every copy of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stepsmith.core.parts import Part
from stepsmith.data.images.dataset import Dataset, ImageClass, joined_sketches
from stepsmith.data.images.marks import Flags, Matches, marks_of, recognised
from stepsmith.data.images.seen import SeenDataset, unpacked
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.resources.history import History, Use
from stepsmith.resources.naming import shared_name

_HELD_OUT: tuple[Part, ...] = ("validation", "test")
_LEFT_OUT = (
    "{} {} were left out, because φ has seen them or copies of them, or too little of their class "
    "was left."
)
_DOUBTFUL = (
    "{} {} look much like images that φ has seen. They were kept, because those images look as "
    "much like each other. If they are copies, the score is too high."
)
_UNSCREENED = (
    "{} {} are images that φ has seen, or copies of them, so the score is probably too high. They "
    "were kept, because too few would be left to finish a job from stepsmith 0.1.0. Upload the "
    "dataset again, and train without `init_from`, for a score that can be trusted."
)
_NOT_TRAINED_ON = (
    "{} of the {} training images of an extra dataset were left out, because they are validation "
    "or test images of the main dataset, or copies of them."
)


def screened(use: Use, datasets: Mapping[str, Dataset], earlier: Weights | None) -> list[Dataset]:
    """The datasets that a spec names, in its order. Their training parts stay as they are."""
    history, result = History(use, datasets, earlier), []
    for place, (name, dataset) in enumerate(datasets.items()):
        parts, caveats = dict(dataset.parts), list(dataset.caveats)
        for part in _HELD_OUT:
            before = _count(parts[part])
            images = f"of the {before} {part} images of {shared_name(name, place)}"
            matches = _matches(dataset, part, history.apart_from(name))
            # Doubtful matches never make a job fail.
            for is_seen in (matches.likely, matches.sure):
                if (kept := _unseen(dataset, part, is_seen, use)) is not None:
                    break
            if kept is None:
                if not use.must_finish:
                    raise _too_few(name, part, int(is_seen.sum()), before, use)
                caveats.append(_UNSCREENED.format(is_seen.sum(), images))
                continue
            parts[part] = kept
            if left_out := before - _count(kept):
                caveats.append(_LEFT_OUT.format(left_out, images))
            if doubtful := (matches.possible & ~is_seen).sum():
                caveats.append(_DOUBTFUL.format(doubtful, images))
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
        marks = marks_of(joined_sketches(held_out))
        is_held_out |= recognised(joined_sketches(classes), marks).likely
    train = [each.subset(~mask) for each, mask in _by_class(classes, is_held_out)]
    caveats = (_NOT_TRAINED_ON.format(is_held_out.sum(), len(is_held_out)),)
    parts: dict[Part, list[ImageClass]] = {"train": train, "validation": [], "test": []}
    return replace(extra, parts=parts, caveats=caveats if is_held_out.any() else ())


def _matches(dataset: Dataset, part: Part, others: Sequence[SeenDataset]) -> Matches:
    """A φ may be selected on the same validation images again, but never tested on them."""
    sure = possible = _repeated(dataset, part)
    for other in others:
        for marks in (other.trained, other.validated) if part == "test" else (other.trained,):
            found = recognised(joined_sketches(dataset.parts[part]), unpacked(marks))
            sure, possible = sure | found.sure, possible | found.possible
    return Matches(sure, possible)


def _unseen(dataset: Dataset, part: Part, is_seen: Flags, use: Use) -> list[ImageClass] | None:
    """None if too few are left."""
    if not is_seen.any():
        return dataset.parts[part]
    classes = dataset.parts[part]
    if dataset.unseen_classes and part == "test":
        # A class that is mostly known is no new class, and its other images may be missed copies.
        marked = _by_class(classes, is_seen & ~_repeated(dataset, part))
        is_seen = is_seen | np.concatenate([x | (2 * x.sum() > len(x)) for _, x in marked])
    rest = (each.subset(~x) if x.any() else each for each, x in _by_class(classes, is_seen))
    kept = [each for each in rest if len(each.images) >= use.fewest_images]
    ways = len(kept) * (4 if dataset.rotations else 1)
    return None if ways < use.fewest_classes and part in use.judged_parts else kept


def _repeated(dataset: Dataset, part: Part) -> Flags:
    """Images that have a copy in a less held-out part, or earlier in this one."""
    count = _count(dataset.parts[part])
    order = ("train", *_HELD_OUT[: _HELD_OUT.index(part) + 1])
    known = [x.originals for each in order for x in dataset.parts[each] if x.originals is not None]
    if not known:
        return np.zeros(count, bool)
    repeated = np.ones(len(originals := np.concatenate(known)), bool)
    repeated[np.unique(originals, return_index=True)[1]] = False
    return repeated[len(originals) - count :]


def _by_class(classes: Sequence[ImageClass], flags: Flags) -> Iterator[tuple[ImageClass, Flags]]:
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
