"""Load a built-in dataset by name."""

from collections.abc import Callable

import numpy as np
from sklearn.datasets import load_digits

from stepsmith.data.catalog import BUILT_IN
from stepsmith.data.dataset import Dataset, split_examples
from stepsmith.data.omniglot import load_omniglot


def _digits() -> Dataset:
    """Ten classes are too few to hold any out, so the parts differ in examples."""
    preprocessing = BUILT_IN["digits"].preprocessing
    digits = load_digits()
    pixels = np.stack([preprocessing.pixels(image) for image in digits.images])
    classes = [pixels[digits.target == digit] for digit in range(10)]
    return Dataset(preprocessing, split_examples(classes), unseen_classes=False)


_LOADERS: dict[str, Callable[[], Dataset]] = {"digits": _digits, "omniglot": load_omniglot}


def load_dataset(name: str) -> Dataset:
    return _LOADERS[name]()
