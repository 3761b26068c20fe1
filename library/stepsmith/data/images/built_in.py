"""Load a built-in dataset by name."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from stepsmith.core.parts import Part
from stepsmith.data.images.albums import Album, AlbumInMemory
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.data.images.dataset import Dataset, ImageClass, Keys, numbered_keys, split_examples
from stepsmith.data.images.fashion_mnist import fashion_mnist_by_key, load_fashion_mnist
from stepsmith.data.images.omniglot import load_omniglot, omniglot_by_key
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.sketches import sketches_of
from stepsmith.data.images.viewing import Pixels

_NATIVE_DIGITS = BUILT_IN["digits"][STANDARD].preprocessing


def _digits(split: str, preprocessing: Preprocessing) -> dict[Part, list[ImageClass]]:
    """Ten classes are too few to hold any out, so the parts differ in examples."""
    pixels, labels = _digits_fitted_to(preprocessing)
    whole = ImageClass("", pixels, keys=_digits_keys())
    return split_examples([whole.subset(labels == n)._replace(name=str(n)) for n in range(10)])


def _digits_by_key() -> dict[str, Pixels]:
    return dict(zip(_digits_keys().tolist(), _digits_fitted_to(_NATIVE_DIGITS)[0], strict=True))


def _digits_keys() -> Keys:
    pixels, _ = _digits_fitted_to(_NATIVE_DIGITS)
    return numbered_keys(pixels.tobytes(), len(pixels))


@lru_cache(maxsize=8)
def _digits_fitted_to(preprocessing: Preprocessing) -> tuple[Pixels, NDArray[Any]]:
    """Kept, because each workload and each evaluation asks for them again."""
    if preprocessing == _NATIVE_DIGITS:
        digits = load_digits()
        return np.stack([preprocessing.pixels(image) for image in digits.images]), digits.target
    pixels, labels = _digits_fitted_to(_NATIVE_DIGITS)
    return np.stack([preprocessing.fit(image) for image in pixels]), labels


_LOADERS: dict[str, Callable[[str, Preprocessing], dict[Part, list[ImageClass]]]] = {
    "digits": _digits,
    "fashion_mnist": load_fashion_mnist,
    "omniglot": load_omniglot,
}
_BY_KEY: dict[str, Callable[[], Mapping[str, Pixels | bytes]]] = {
    "digits": _digits_by_key,
    "fashion_mnist": fashion_mnist_by_key,
    "omniglot": omniglot_by_key,
}


def load_album(name: str) -> Album:
    return AlbumInMemory(_BY_KEY[name]())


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
