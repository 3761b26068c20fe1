"""Draw workloads from a spec's ranges: a network, and its problem made from a dataset's images."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import PARTS, Part, in_turns
from stepsmith.core.runtime import tf
from stepsmith.data.images.dataset import Dataset, ImageClass
from stepsmith.data.images.preprocessing import network_inputs
from stepsmith.kinds.optimizer.spec import BuiltInWorkloads, NetworkKind
from stepsmith.kinds.optimizer.workloads.base import SCORED_EXAMPLES, Pairs, PureWorkload, drawn
from stepsmith.kinds.optimizer.workloads.layers import Style
from stepsmith.kinds.optimizer.workloads.networks import BuiltInNetwork
from stepsmith.resources.naming import shared_name

_MOST_CLASSES = 100
_MOST_FINE_CLASSES = 400
_TOKEN_LEVELS = 3
_PAIRS_FOR_A_ROW = 100

_Parts: TypeAlias = dict[Part, Pairs]


class BuiltInDrawer:
    """Its datasets have been through `for_classifying`."""

    def __init__(self, task: BuiltInWorkloads, datasets: Mapping[str, Dataset]) -> None:
        self._task, self._datasets = task, datasets
        self._labelled = {name: _labelled(dataset) for name, dataset in datasets.items()}
        # Kept, because TensorFlow compiles anew once the network that it saw has been freed.
        self._networks: dict[BuiltInNetwork, BuiltInNetwork] = {}

    def __call__(self, rng: np.random.Generator, index: int) -> PureWorkload:
        task = self._task
        choice, dataset = task.networks[index % len(task.networks)], task.dataset_for(index)
        width, depth, batch_size, side = (
            drawn(rng, task.range_for(choice, field))
            for field in ("width", "depth", "batch_size", "image_size")
        )
        images = self._images(rng, dataset, side)
        examples, outputs = _PROBLEMS[choice.kind](rng, images)
        style = Style(
            _one_of(rng, "relu", "relu", "silu", "tanh"),
            _one_of(rng, "none", "none", "layer", "batch"),
            _one_of(rng, "keras", "keras", "pytorch", "he"),
            _one_of(rng, False, False, True),
        )
        training = examples["train"]
        network = BuiltInNetwork(
            choice.kind, width, depth, style, training.inputs.shape[1:], outputs
        )
        batch_size = min(batch_size, training.size)
        size = width if choice.kind == "embedding" else f"{depth}×{width}"
        name = shared_name(dataset, task.datasets.index(dataset))
        return PureWorkload(
            f"{choice.kind} {size} on {name}, batch {batch_size}",
            self._networks.setdefault(network, network),
            batch_size,
            tf.nest.map_structure(tf.constant, examples),
        )

    def _images(self, rng: np.random.Generator, dataset: str, side: int) -> _Parts:
        labelled, preprocessing = self._labelled[dataset], self._datasets[dataset].preprocessing
        # Validation and test alike, so that one compiled function serves both.
        held_out = min(SCORED_EXAMPLES, labelled["validation"].size, labelled["test"].size)
        counts = {
            "train": drawn(rng, self._task.examples),
            "validation": held_out,
            "test": held_out,
        }
        side, parts = min(side, preprocessing.height), {}
        for part, part_rng in zip(PARTS, rng.spawn(len(PARTS)), strict=True):
            pixels, labels = labelled[part]
            rows = part_rng.permutation(len(labels))[: counts[part]]
            images = network_inputs(pixels[rows], preprocessing.invert)
            parts[part] = Pairs(tf.image.resize(images, (side, side), "area").numpy(), labels[rows])
        return parts


def for_classifying(dataset: Dataset) -> Dataset:
    """With the same classes in every part, as an ordinary classifier needs them."""
    classes = dataset.parts["train"]
    classes = classes[:: max(1, len(classes) // _MOST_CLASSES)][:_MOST_CLASSES]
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


def _labelled(dataset: Dataset) -> _Parts:
    labels = {each.name: label for label, each in enumerate(dataset.parts["train"])}

    def joined(classes: list[ImageClass]) -> Pairs:
        targets = [np.full(len(each.images), labels[each.name], np.int32) for each in classes]
        return Pairs(np.concatenate([each.images for each in classes]), np.concatenate(targets))

    return {part: joined(dataset.parts[part]) for part in PARTS}


def _split(pairs: Pairs) -> _Parts:
    wanted = in_turns(pairs.size)
    return {part: Pairs(*(array[wanted[part]] for array in pairs)) for part in PARTS}


def _one_of(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _mapped(parts: _Parts, change: Callable[[NDArray[Any], NDArray[Any]], Pairs]) -> _Parts:
    return {part: change(*pairs) for part, pairs in parts.items()}


def _standardised(parts: _Parts) -> _Parts:
    mean, deviation = parts["train"].inputs.mean(), parts["train"].inputs.std() + 1e-6
    return _mapped(parts, lambda x, y: Pairs((x - mean) / deviation, y))


def _raw_or_standardised(rng: np.random.Generator, images: _Parts) -> _Parts:
    return _standardised(images) if rng.random() < 0.4 else images


def _classification(rng: np.random.Generator, images: _Parts) -> tuple[_Parts, int]:
    """Some problems have many classes: a few random planes cut each of the dataset's into parts."""
    classes = max(int(pairs.targets.max()) for pairs in images.values()) + 1
    centre = images["train"].inputs.mean(0)
    cuts = min(_one_of(rng, 0, 0, 0, 2, 4, 5), int(np.log2(_MOST_FINE_CLASSES / classes)))
    planes = rng.normal(size=(*centre.shape, cuts))

    def finer(x: NDArray[Any], labels: NDArray[Any]) -> Pairs:
        sides = np.tensordot(x - centre, planes, centre.ndim) > 0
        return Pairs(x, (labels * 2**cuts + sides @ 2 ** np.arange(cuts)).astype(np.int32))

    return _raw_or_standardised(rng, _mapped(images, finer)), classes * 2**cuts


def _reconstruction(rng: np.random.Generator, images: _Parts) -> tuple[_Parts, int]:
    parts = _mapped(_raw_or_standardised(rng, images), lambda x, _: Pairs(x, x.reshape(len(x), -1)))
    return parts, parts["train"].targets.shape[1]


def _other_pixels(rng: np.random.Generator, images: _Parts) -> tuple[_Parts, int]:
    """A few of the pixels that vary most, from some of the others."""
    parts = _mapped(_standardised(images), lambda x, y: Pairs(x.reshape(len(x), -1), y))
    spread = parts["train"].inputs.std(0)
    lively = rng.permutation(np.argsort(spread)[len(spread) // 2 :])
    outputs = _one_of(rng, 1, 1, 2, 4)
    wanted, given = lively[:outputs], lively[outputs:][: drawn(rng, (3, 24))]
    return _mapped(parts, lambda x, _: Pairs(x[:, given], x[:, wanted])), outputs


def _next_patch(rng: np.random.Generator, images: _Parts) -> tuple[_Parts, int]:
    """An image as text: each 2×2 patch of grey levels is a token, and the blank one is common."""

    def tokens(x: NDArray[Any], _: NDArray[Any]) -> Pairs:
        half = x.shape[1] // 2
        grey = x[:, : 2 * half, : 2 * half].mean(-1).reshape(-1, half, 2, half, 2)
        levels = np.minimum(grey * _TOKEN_LEVELS, _TOKEN_LEVELS - 1).astype(np.int32)
        places = _TOKEN_LEVELS ** np.arange(4, dtype=np.int32).reshape(2, 2)
        text = np.einsum("nrics,is->nrc", levels, places).reshape(len(x), -1)
        return Pairs(text[:, :-1], text[:, 1:])

    return _mapped(images, tokens), _TOKEN_LEVELS**4


def _likeness(rng: np.random.Generator, images: _Parts) -> tuple[_Parts, int]:
    """How alike two training images are, from their numbers alone. Some come up far more often."""
    x = images["train"].inputs
    rows = max(len(x) // 25, 4)
    x = (x - x.mean(0)).reshape(len(x), -1)[:rows]
    ids = (len(x) * rng.random((rows * _PAIRS_FOR_A_ROW, 2)) ** rng.uniform(1, 3)).astype(np.int32)
    products = np.einsum("nf,nf->n", x[ids[:, 0]], x[ids[:, 1]])[:, None]
    noise = rng.normal(0, rng.uniform(0.2, 1), products.shape)
    likeness = (products / (products.std() + 1e-6) + noise).astype(np.float32)
    return _split(Pairs(ids, likeness)), len(x)


_PROBLEMS: dict[NetworkKind, Callable[[np.random.Generator, _Parts], tuple[_Parts, int]]] = {
    "mlp": _classification,
    "convnet": _classification,
    "recurrent": _classification,
    "autoencoder": _reconstruction,
    "regression": _other_pixels,
    "transformer": _next_patch,
    "embedding": _likeness,
}
