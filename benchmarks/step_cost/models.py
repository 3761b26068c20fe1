"""The models' sizes, from which each framework builds its own."""

from typing import NamedTuple

import numpy as np

BATCH_SIZE = 128


class Convolution(NamedTuple):
    """A 3×3 convolution and a ReLU."""

    filters: int
    stride: int = 1
    is_padded: bool = True
    is_pooled: bool = False


class Classifier(NamedTuple):
    image: tuple[int, int, int]
    convolutions: list[Convolution]
    widths: list[int]
    classes: int


class Transformer(NamedTuple):
    length: int
    width: int
    blocks: int
    classes: int = 96


CHEAPEST = "MLP, 784-640-640-10"
MODELS = {
    "Two convolutions and a dense layer, 28×28": Classifier(
        (28, 28, 1),
        [Convolution(32, is_padded=False), Convolution(64, is_padded=False, is_pooled=True)],
        [128],
        10,
    ),
    "Six convolutions and a dense layer, 32×32": Classifier(
        (32, 32, 3),
        [Convolution(n, is_pooled=is_second) for n in (32, 64, 128) for is_second in (False, True)],
        [352],
        10,
    ),
    "Two strided convolutions and two dense layers, 28×28": Classifier(
        (28, 28, 1), [Convolution(32, stride=2), Convolution(64, stride=2)], [256], 1032
    ),
    CHEAPEST: Classifier((28, 28, 1), [], [640, 640], 10),
    "Transformer, two blocks of width 128, 16 tokens": Transformer(16, 128, 2),
}


def random_batches(model: Classifier | Transformer, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and labels, each as [count, batch size, ...]."""
    rng, shape = np.random.default_rng(0), (count, BATCH_SIZE)
    if isinstance(model, Transformer):
        return tuple(rng.integers(0, model.classes, (2, *shape, model.length)))
    return rng.random((*shape, *model.image), "float32"), rng.integers(0, model.classes, shape)
