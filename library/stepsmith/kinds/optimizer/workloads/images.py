"""Problems that are made from a dataset's images, one for each kind of network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import PARTS, in_turns
from stepsmith.core.runtime import tf
from stepsmith.data.images.dataset import Dataset, ImageClass
from stepsmith.data.images.preprocessing import network_inputs
from stepsmith.kinds.optimizer.spec import SCORED_EXAMPLES, NetworkKind
from stepsmith.kinds.optimizer.workloads.base import (
    Pairs,
    Parts,
    Problem,
    drawn,
    mapped,
    one_of,
    split,
)
from stepsmith.resources.history import Use
from stepsmith.resources.screening import screened
from stepsmith.training.study import StudyInputs

_MOST_CLASSES = 100
_MOST_FINE_CLASSES = 400
_TOKEN_LEVELS = 3
_PAIRS_FOR_A_ROW = 100


class ImageProblems:
    def __init__(self, dataset: Dataset) -> None:
        self._labelled = labelled(dataset, [each.name for each in dataset.parts["train"]])
        self._preprocessing = dataset.preprocessing

    def drawn(self, rng: np.random.Generator, kind: NetworkKind, side: int, count: int) -> Problem:
        return Problem(*_PROBLEMS[kind](rng, self._images(rng, side, count)))

    def _images(self, rng: np.random.Generator, side: int, count: int) -> Parts:
        whole, preprocessing = self._labelled, self._preprocessing
        # Validation and test alike, so that one compiled function serves both.
        held_out = min(SCORED_EXAMPLES, whole["validation"].size, whole["test"].size)
        counts = {"train": count, "validation": held_out, "test": held_out}
        side, parts = min(side, preprocessing.height), {}
        for part, part_rng in zip(PARTS, rng.spawn(len(PARTS)), strict=True):
            pixels, labels = whole[part]
            rows = part_rng.permutation(len(labels))[: counts[part]]
            images = network_inputs(pixels[rows], preprocessing.invert)
            parts[part] = Pairs(tf.image.resize(images, (side, side), "area").numpy(), labels[rows])
        return parts


def for_classifying(dataset: Dataset, most_classes: int | None = _MOST_CLASSES) -> Dataset:
    """With the same classes in every part, as an ordinary classifier needs them."""
    classes = dataset.parts["train"]
    if most_classes:
        classes = classes[:: max(1, len(classes) // most_classes)][:most_classes]
    # An upload of 0.1.0 may spell a class `Cat` in one part and `cat` in another.
    names = {x.name.casefold(): x.name for x in classes} | {x.name: x.name for x in classes}
    parts = {
        part: [
            each._replace(name=name)
            for each in dataset.parts[part]
            if (name := names.get(each.name) or names.get(each.name.casefold()))
        ]
        for part in PARTS
    }
    parts["train"] = classes
    if dataset.unseen_classes or not all(parts.values()):
        ends = np.cumsum([len(each.images) for each in classes])
        masks = {part: np.split(mask, ends[:-1]) for part, mask in in_turns(ends[-1]).items()}
        parts = {part: list(map(ImageClass.subset, classes, masks[part])) for part in PARTS}
    return replace(dataset, parts=parts, unseen_classes=False)


def screened_for(
    job: StudyInputs, datasets: Mapping[str, Dataset], is_scored_on_test_images: bool
) -> list[Dataset]:
    """The datasets have been through `for_classifying`."""
    use = Use(
        trains=job.spec.outer.steps > 0,
        judged_parts=("validation", "test"),
        is_scored_on_test_images=is_scored_on_test_images,
        keeps_the_split=False,
        must_finish=job.resources.must_finish,
    )
    return screened(use, datasets, job.earlier)


def labelled(dataset: Dataset, names: Sequence[str]) -> Parts:
    labels = {name: label for label, name in enumerate(names)}

    def joined(classes: list[ImageClass]) -> Pairs:
        targets = [np.full(len(each.images), labels[each.name], np.int32) for each in classes]
        return Pairs(np.concatenate([each.images for each in classes]), np.concatenate(targets))

    return {part: joined(dataset.parts[part]) for part in PARTS}


def _standardised(parts: Parts) -> Parts:
    mean, deviation = parts["train"].inputs.mean(), parts["train"].inputs.std() + 1e-6
    return mapped(parts, lambda x, y: Pairs((x - mean) / deviation, y))


def _raw_or_standardised(rng: np.random.Generator, images: Parts) -> Parts:
    return _standardised(images) if rng.random() < 0.4 else images


def _classification(rng: np.random.Generator, images: Parts) -> tuple[Parts, int]:
    """Some problems have many classes: a few random planes cut each of the dataset's into parts."""
    classes = max(int(pairs.targets.max()) for pairs in images.values()) + 1
    centre = images["train"].inputs.mean(0)
    cuts = min(one_of(rng, 0, 0, 0, 2, 4, 5), int(np.log2(_MOST_FINE_CLASSES / classes)))
    planes = rng.normal(size=(*centre.shape, cuts))

    def finer(x: NDArray[Any], labels: NDArray[Any]) -> Pairs:
        sides = np.tensordot(x - centre, planes, centre.ndim) > 0
        return Pairs(x, (labels * 2**cuts + sides @ 2 ** np.arange(cuts)).astype(np.int32))

    return _raw_or_standardised(rng, mapped(images, finer)), classes * 2**cuts


def _reconstruction(rng: np.random.Generator, images: Parts) -> tuple[Parts, int]:
    parts = mapped(_raw_or_standardised(rng, images), lambda x, _: Pairs(x, x.reshape(len(x), -1)))
    return parts, parts["train"].targets.shape[1]


def _other_pixels(rng: np.random.Generator, images: Parts) -> tuple[Parts, int]:
    """A few of the pixels that vary most, from some of the others."""
    parts = mapped(_standardised(images), lambda x, y: Pairs(x.reshape(len(x), -1), y))
    spread = parts["train"].inputs.std(0)
    lively = rng.permutation(np.argsort(spread)[len(spread) // 2 :])
    outputs = one_of(rng, 1, 1, 2, 4)
    wanted, given = lively[:outputs], lively[outputs:][: drawn(rng, (3, 24))]
    return mapped(parts, lambda x, _: Pairs(x[:, given], x[:, wanted])), outputs


def _next_patch(rng: np.random.Generator, images: Parts) -> tuple[Parts, int]:
    """An image as text: each 2×2 patch of grey levels is a token, and the blank one is common."""

    def tokens(x: NDArray[Any], _: NDArray[Any]) -> Pairs:
        half = x.shape[1] // 2
        grey = x[:, : 2 * half, : 2 * half].mean(-1).reshape(-1, half, 2, half, 2)
        levels = np.minimum(grey * _TOKEN_LEVELS, _TOKEN_LEVELS - 1).astype(np.int32)
        places = _TOKEN_LEVELS ** np.arange(4, dtype=np.int32).reshape(2, 2)
        text = np.einsum("nrics,is->nrc", levels, places).reshape(len(x), -1)
        return Pairs(text[:, :-1], text[:, 1:])

    return mapped(images, tokens), _TOKEN_LEVELS**4


def _likeness(rng: np.random.Generator, images: Parts) -> tuple[Parts, int]:
    """How alike two training images are, from their numbers alone. Some come up far more often."""
    x = images["train"].inputs
    rows = max(len(x) // 25, 4)
    x = (x - x.mean(0)).reshape(len(x), -1)[:rows]
    ids = (len(x) * rng.random((rows * _PAIRS_FOR_A_ROW, 2)) ** rng.uniform(1, 3)).astype(np.int32)
    products = np.einsum("nf,nf->n", x[ids[:, 0]], x[ids[:, 1]])[:, None]
    noise = rng.normal(0, rng.uniform(0.2, 1), products.shape)
    likeness = (products / (products.std() + 1e-6) + noise).astype(np.float32)
    return split(Pairs(ids, likeness)), len(x)


_PROBLEMS: dict[NetworkKind, Callable[[np.random.Generator, Parts], tuple[Parts, int]]] = {
    "mlp": _classification,
    "convnet": _classification,
    "recurrent": _classification,
    "autoencoder": _reconstruction,
    "regression": _other_pixels,
    "transformer": _next_patch,
    "embedding": _likeness,
}
