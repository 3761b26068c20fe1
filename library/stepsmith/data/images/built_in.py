"""Load a built-in dataset by name."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from stepsmith.core.parts import Part
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.data.images.dataset import Dataset, ImageClass, split_examples
from stepsmith.data.images.fashion_mnist import load_fashion_mnist
from stepsmith.data.images.omniglot import load_omniglot
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.sketches import sketches_of
from stepsmith.data.images.viewing import Pixels


def _digits(split: str, preprocessing: Preprocessing) -> dict[Part, list[ImageClass]]:
    """Ten classes are too few to hold any out, so the parts differ in examples."""
    pixels, labels = _digits_fitted_to(preprocessing)
    return split_examples([ImageClass(str(n), pixels[labels == n]) for n in range(10)])


@lru_cache(maxsize=8)
def _digits_fitted_to(preprocessing: Preprocessing) -> tuple[Pixels, NDArray[Any]]:
    """Kept, because each workload and each evaluation asks for them again."""
    native = BUILT_IN["digits"][STANDARD].preprocessing
    if preprocessing == native:
        digits = load_digits()
        return np.stack([native.pixels(image) for image in digits.images]), digits.target
    pixels, labels = _digits_fitted_to(native)
    return np.stack([preprocessing.fit(image) for image in pixels]), labels


_LOADERS: dict[str, Callable[[str, Preprocessing], dict[Part, list[ImageClass]]]] = {
    "digits": _digits,
    "fashion_mnist": load_fashion_mnist,
    "omniglot": load_omniglot,
}


def load_dataset(
    name: str, split: str = STANDARD, preprocessing: Preprocessing | None = None
) -> Dataset:
    facts = BUILT_IN[name][split]
    preprocessing = preprocessing or facts.preprocessing
    parts = _LOADERS[name](split, preprocessing)
    if preprocessing.shape != facts.preprocessing.shape:
        for part, classes in _LOADERS[name](split, facts.preprocessing).items():
            parts[part] = [
                fitted._replace(sketches=sketches_of(native.images))
                for fitted, native in zip(parts[part], classes, strict=True)
            ]
    return Dataset.of(facts, preprocessing, parts)
