"""What the folders mean: which are classes, groups of classes, parts of a split, or wrapping."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from stepsmith.data.facts import Part
from stepsmith.errors import InputError

Folder: TypeAlias = tuple[str, ...]
Paths: TypeAlias = dict[Folder, Folder]
"""For each folder of images, what is left of its path."""

_PART_WORDS: dict[str, Part] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Place(NamedTuple):
    name: str
    """The class."""
    group: str
    """A class with no folder above it is a group of its own."""
    part: Part | None
    """None where the user gave no split."""


def places(folders: Collection[Folder]) -> dict[Folder, Place]:
    """For the folders that hold images. One that is no class is left out."""
    inner = _unwrapped({folder: folder for folder in folders})
    for depth in range(max(map(len, inner.values()), default=0)):  # train/cat, or cat/train
        if given := _given_parts(inner, depth):
            return {
                folder: _place(rest, part)
                for part, classes in _comparable(given).items()
                for folder, rest in classes.items()
            }
    if inner and all(
        len(rest) == 1 and rest[0].casefold() in _PART_WORDS for rest in inner.values()
    ):
        raise InputError("the train and test folders need one folder for each class inside them")
    return {folder: _place(rest, None) for folder, rest in inner.items()}


def _place(path: Folder, part: Part | None) -> Place:
    return Place("/".join(path), "/".join(path[:-1] or path), part)


def _unwrapped(paths: Paths) -> Paths:
    """Without the top folders that hold everything, and without what lies loose in them."""
    paths = {folder: rest for folder, rest in paths.items() if rest}
    while len({rest[0] for rest in paths.values()}) == 1 and max(map(len, paths.values())) > 1:
        paths = {folder: rest[1:] for folder, rest in paths.items() if rest[1:]}
    return paths


def _given_parts(paths: Paths, depth: int) -> dict[Part, Paths] | None:
    """A split needs classes in `train`, and another part: a class of trains is no split."""
    parts: dict[Part, Paths] = defaultdict(dict)
    for folder, rest in paths.items():
        if len(rest) > depth and (part := _part_named(rest[depth])):
            parts[part] |= {folder: rest[:depth] + rest[depth + 1 :]} if len(rest) > 1 else {}
    is_most = depth == 0 or 2 * sum(map(len, parts.values())) > len(paths)
    return parts if is_most and len(parts) > 1 and parts.get("train") else None


def _comparable(parts: dict[Part, Paths]) -> dict[Part, Paths]:
    """One class must have one name in every part, or it would pass for a new one."""

    def shares_classes(paths: Paths) -> bool:
        return not set(parts["train"].values()).isdisjoint(paths.values())

    if any(shares_classes(paths) for part, paths in parts.items() if part != "train"):
        names = _unwrapped({k: v for paths in parts.values() for k, v in paths.items()})
        parts = {part: {k: names[k] for k in paths if k in names} for part, paths in parts.items()}
    else:  # such as train_images/train/cat beside test_images/test/cat
        parts = {part: _unwrapped(paths) for part, paths in parts.items()}
    # One strange class, such as test/unknown, holds images without labels.
    return {part: paths for part, paths in parts.items() if len(paths) > 1 or shares_classes(paths)}


def _part_named(name: str) -> Part | None:
    """`Train`, and also `seg_train` or `train set`."""
    named = {_PART_WORDS.get(word) for word in re.findall("[a-z]+", name.casefold())} - {None}
    return named.pop() if len(named) == 1 else None
