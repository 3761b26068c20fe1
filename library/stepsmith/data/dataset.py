"""A dataset in memory, split into training, validation and test parts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepsmith.data.catalog import PARTS, Part
from stepsmith.data.preprocessing import Pixels, Preprocessing

MAX_OPTIMIZER_CLASSES = 100


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    parts: dict[Part, list[Pixels]]
    """For each part, one array [examples, height, width, channels] per class."""
    unseen_classes: bool
    """Whether the parts hold different classes, rather than different examples of the same."""
    rotations: bool = False
    """Whether each quarter turn of a class counts as a class of its own."""

    def by_example(self) -> "Dataset":
        """The same classes in every part, as an ordinary classifier needs them."""
        if not self.unseen_classes:
            return self
        classes = self.parts["train"]
        spread = classes[:: max(1, len(classes) // MAX_OPTIMIZER_CLASSES)][:MAX_OPTIMIZER_CLASSES]
        return replace(self, parts=split_examples(spread), unseen_classes=False, rotations=False)


def split_examples(classes: Sequence[Pixels]) -> dict[Part, list[Pixels]]:
    """Of every five examples of a class, three train, one validates and one tests."""
    return {
        "train": [images[np.arange(len(images)) % 5 < 3] for images in classes],
        "validation": [images[3::5] for images in classes],
        "test": [images[4::5] for images in classes],
    }


def split_digest(datasets: Sequence[Dataset]) -> str:
    """Changes if any image, its class or its part does."""
    digest = hashlib.sha256()
    for dataset in datasets:
        for part in PARTS:
            for images in dataset.parts[part]:
                digest.update(f"{part}{images.shape}".encode() + images.tobytes())
    return digest.hexdigest()
