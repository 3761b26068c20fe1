"""A dataset in memory, split into training, validation and test parts."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import PARTS, Part, in_turns
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.seen import SeenDataset
from stepsmith.data.images.sketches import SKETCH, Sketches, sketches_of
from stepsmith.data.images.viewing import Pixels

Keys: TypeAlias = NDArray[np.str_]


class ImageClass(NamedTuple):
    name: str
    images: Pixels
    """[examples, height, width, channels]"""
    group: str = ""
    sketches: Sketches | None = None
    """Of the images before they were fitted to a network. None if that changed nothing."""
    originals: NDArray[np.intp] | None = None
    """A number that copies of one image share. None in a dataset that holds no copies."""
    keys: Keys = np.array([], str)
    """By which `Resources.pictures` finds each image. A key changes if the image's content does."""

    def subset(self, which: Any) -> "ImageClass":
        return self._replace(
            images=self.images[which],
            sketches=None if self.sketches is None else self.sketches[which],
            originals=None if self.originals is None else self.originals[which],
            keys=self.keys[which] if len(self.keys) else self.keys,
        )


def numbered_keys(source: bytes, count: int) -> Keys:
    """For the images of a built-in dataset, in their order in the file that has this content."""
    prefix = hashlib.sha256(source).hexdigest()[:16]
    return np.array([f"{prefix}-{number}" for number in range(count)], str)


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    parts: dict[Part, list[ImageClass]]
    unseen_classes: bool
    rotations: bool = False
    within_groups: bool = False
    classes_in_doubt: bool = False
    """Whether `unseen_classes` is false only because it cannot be known."""
    predates_marks: bool = True
    """Whether a job of 0.1.0 can have named it."""
    caveats: tuple[str, ...] = ()
    """What screening left out, or could not know."""
    seen: tuple[SeenDataset, ...] = ()
    """Once screened, a job's first dataset carries all that the job's φ will have seen."""

    @classmethod
    def of(
        cls, facts: DatasetFacts, preprocessing: Preprocessing, parts: dict[Part, list[ImageClass]]
    ) -> "Dataset":
        within_groups = facts.group_size is not None
        return cls(preprocessing, parts, facts.unseen_classes, facts.rotations, within_groups)


def split_examples(classes: Sequence[ImageClass]) -> dict[Part, list[ImageClass]]:
    return {part: [x.subset(in_turns(len(x.images))[part]) for x in classes] for part in PARTS}


def split_digest(datasets: Sequence[Dataset]) -> str:
    """Changes if any image, its class or its part does."""
    digest = hashlib.sha256()
    for dataset in datasets:
        for part in PARTS:
            for each in dataset.parts[part]:
                digest.update(f"{part}{each.images.shape}".encode() + each.images.tobytes())
    return digest.hexdigest()


def joined_sketches(classes: Iterable[ImageClass]) -> Sketches:
    sketches = [sketches_of(x.images) if x.sketches is None else x.sketches for x in classes]
    return np.concatenate([np.empty(0, SKETCH), *sketches])
