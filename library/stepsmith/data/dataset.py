"""A dataset in memory, split into training, validation and test parts."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stepsmith.data.facts import PARTS, DatasetFacts, Part
from stepsmith.data.preprocessing import Preprocessing
from stepsmith.data.viewing import Pixels


class ImageClass(NamedTuple):
    name: str
    images: Pixels
    """[examples, height, width, channels]"""
    group: str = ""

    def subset(self, which: object) -> "ImageClass":
        return self._replace(images=self.images[which])  # type: ignore[call-overload]


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    parts: dict[Part, list[ImageClass]]
    unseen_classes: bool
    rotations: bool = False
    within_groups: bool = False

    @classmethod
    def of(
        cls, facts: DatasetFacts, preprocessing: Preprocessing, parts: dict[Part, list[ImageClass]]
    ) -> "Dataset":
        within_groups = facts.group_size is not None
        return cls(preprocessing, parts, facts.unseen_classes, facts.rotations, within_groups)

    def for_training_beside(self, judged: "Dataset") -> "Dataset":
        """The training part alone, less any image by which `judged` validates or tests."""
        held_out = {
            image.tobytes()
            for each in (*judged.parts["validation"], *judged.parts["test"])
            for image in each.images
        }
        train = [
            each.subset([image.tobytes() not in held_out for image in each.images])
            for each in self.parts["train"]
        ]
        return replace(self, parts={"train": train, "validation": [], "test": []})


def split_examples(classes: Sequence[ImageClass]) -> dict[Part, list[ImageClass]]:
    """Of every five examples of a class, three train, one validates and one tests."""
    return {
        "train": [each.subset(np.arange(len(each.images)) % 5 < 3) for each in classes],
        "validation": [each.subset(slice(3, None, 5)) for each in classes],
        "test": [each.subset(slice(4, None, 5)) for each in classes],
    }


def split_digest(datasets: Sequence[Dataset]) -> str:
    """Changes if any image, its class or its part does."""
    digest = hashlib.sha256()
    for dataset in datasets:
        for part in PARTS:
            for each in dataset.parts[part]:
                digest.update(f"{part}{each.images.shape}".encode() + each.images.tobytes())
    return digest.hexdigest()


def class_marks(classes: Iterable[ImageClass], images: int | None = 1) -> set[str]:
    """Short hashes of each class's name and of its first images, or with None of all.

    They show that a class has been seen before, even under another name, and give away neither.
    """
    contents = (
        content
        for each in classes
        for content in (
            each.name.casefold().encode(),
            *map(np.ndarray.tobytes, each.images[:images]),
        )
    )
    return {hashlib.sha256(content).hexdigest()[:12] for content in contents}
