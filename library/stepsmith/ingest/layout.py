"""What the folders mean: which are classes, groups of classes, parts of a split, or wrapping."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from stepsmith.data.facts import Part
from stepsmith.errors import InputError

Folder: TypeAlias = tuple[str, ...]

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
    for position in (0, -1):  # train/cat, or cat/train
        if given := _given_parts(inner, position):
            return {
                folder: _place(rest, part)
                for part, classes in given.items()
                for folder, rest in classes.items()
            }
    if inner and all(
        len(rest) == 1 and rest[0].casefold() in _PART_WORDS for rest in inner.values()
    ):
        raise InputError("the train and test folders need one folder for each class inside them")
    return {folder: _place(rest, None) for folder, rest in inner.items()}


def _place(path: Folder, part: Part | None) -> Place:
    return Place("/".join(path), "/".join(path[:-1] or path), part)


def _unwrapped(paths: dict[Folder, Folder]) -> dict[Folder, Folder]:
    """Without the top folders that hold everything, and without what lies loose in them."""
    paths = {folder: rest for folder, rest in paths.items() if rest}
    while len({rest[0] for rest in paths.values()}) == 1 and max(map(len, paths.values())) > 1:
        paths = {folder: rest[1:] for folder, rest in paths.items() if rest[1:]}
    return paths


def _given_parts(
    paths: dict[Folder, Folder], position: int
) -> dict[Part, dict[Folder, Folder]] | None:
    """A split needs classes under `train`, and another part: a class of trains is no split."""
    tops: dict[tuple[Part, str], dict[Folder, Folder]] = defaultdict(dict)
    for folder, rest in paths.items():
        if part := _part_named(rest[position]):
            tops[part, rest[position]][folder] = rest[1:] if position == 0 else rest[:-1]
        elif position == -1 and len(rest) > 1:
            return None
    parts: dict[Part, dict[Folder, Folder]] = defaultdict(dict)
    for (part, top), classes in tops.items():
        # Unpacking often doubles a folder: train/train/cat.
        parts[part] |= {
            folder: rest[1:] if rest[0] == top and rest[1:] else rest
            for folder, rest in classes.items()
            if rest
        }
    return parts if len(parts) > 1 and parts.get("train") else None


def _part_named(name: str) -> Part | None:
    """`Train`, and also `seg_train` or `train set`."""
    named = {_PART_WORDS.get(word) for word in re.findall("[a-z]+", name.casefold())} - {None}
    return named.pop() if len(named) == 1 else None
