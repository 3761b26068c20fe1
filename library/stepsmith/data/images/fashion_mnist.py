"""Fashion-MNIST, by Xiao, Rasul and Vollgraf (2017; MIT licence)."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from stepsmith.core import paths
from stepsmith.core.parts import Part
from stepsmith.data.images.dataset import ImageClass, numbered_keys
from stepsmith.data.images.download import obtain
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import DatasetUnavailableError

SOURCE_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
MD5 = {
    "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
}
NAMES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_COUNTS = {"train": 60_000, "t10k": 10_000}
_VALIDATION_EXAMPLES = 1000


def load_fashion_mnist(split: str, preprocessing: Preprocessing) -> dict[Part, list[ImageClass]]:
    known, test = _classes("train", preprocessing), _classes("t10k", preprocessing)
    if split == "halves":
        known, test = known[:5], test[5:]
    return {
        "train": [each.subset(slice(-_VALIDATION_EXAMPLES)) for each in known],
        "validation": [each.subset(slice(-_VALIDATION_EXAMPLES, None)) for each in known],
        "test": test,
    }


def fashion_mnist_by_key() -> dict[str, Pixels]:
    files = map(_unlabelled, _COUNTS)
    return {
        key: x for each in files for key, x in zip(each.keys.tolist(), each.images, strict=True)
    }


def _classes(prefix: str, preprocessing: Preprocessing) -> list[ImageClass]:
    whole = _unlabelled(prefix)
    labels = _read(f"{prefix}-labels-idx1-ubyte.gz", (_COUNTS[prefix],))
    classes = (whole.subset(labels == label) for label in range(len(NAMES)))
    return [
        each._replace(name=name, images=np.stack([preprocessing.fit(x) for x in each.images]))
        for name, each in zip(NAMES, classes, strict=True)
    ]


def _unlabelled(prefix: str) -> ImageClass:
    images = _read(f"{prefix}-images-idx3-ubyte.gz", (_COUNTS[prefix], 28, 28))[..., None]
    return ImageClass("", images, keys=numbered_keys(images.tobytes(), len(images)))


def _read(name: str, shape: tuple[int, ...]) -> Pixels:
    path = DEBIAN_FOLDER / name
    if (paths.data_dir() / "fashion_mnist" / name).exists() or not path.exists():
        path = obtain("fashion_mnist", SOURCE_URL, list(MD5), name, MD5[name])
    # An IDX file: two zeros, the type (8 is a byte), the rank, then the sizes as big-endian words.
    header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
    try:
        content = gzip.decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error):
        content = b""
    if not content.startswith(header) or len(content) != len(header) + math.prod(shape):
        raise DatasetUnavailableError(
            f"{path} should hold an array of shape {shape}, gzipped; replace or delete it"
        )
    return np.frombuffer(content, np.uint8, offset=len(header)).reshape(shape)
