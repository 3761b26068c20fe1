"""Read a source, work out its classes and its split, and write the dataset file."""

import hashlib
import math
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from stepsmith.core import paths
from stepsmith.core.parts import PARTS, Part
from stepsmith.data.images.copies import CopyFinder
from stepsmith.data.images.dataset_file import (
    Index,
    Skipped,
    StoredClass,
    append_index,
    deciding_pictures,
    median_side,
)
from stepsmith.data.images.facts import DatasetFacts, PartFacts
from stepsmith.data.images.pictures import Picture, with_larger_moved
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.ingest import layout, room
from stepsmith.data.ingest.reading import Findings, read_source
from stepsmith.data.ingest.splitting import Example, split
from stepsmith.errors import InputError

LARGEST_DEFAULT_SIDE = 32
_SMALLEST_DEFAULT_SIDE = 4


def build_dataset_file(
    source: Path | IO[bytes], out: IO[bytes], seed: int = 0, folders: layout.Folders | None = None
) -> Index:
    # In the home, since the system's temporary folder is often memory.
    with tempfile.TemporaryFile(dir=paths.home()) as larger:
        with CopyFinder() as finder:
            findings = read_source(source, out, larger, finder.add, room.require_room)
            examples = labelled_examples(findings, folders)
            examples = _each_once(examples, finder.originals(_labels(examples)), findings)
        _require_classes(examples, findings)
        examples = split(examples, seed)
        parts = {part: _classes(examples, part) for part in PARTS}
        for each in (each for part in PARTS for each in parts[part]):
            each.pictures[:] = [with_larger_moved(x, larger, out) for x in each.pictures]
    deciding = deciding_pictures(parts)
    seen = {each.name.casefold() for each in (*parts["train"], *parts["validation"])}
    index = Index(
        facts=DatasetFacts(
            classes=len({example.place.name for example in examples}),
            examples=len(examples),
            splits={part: _part_facts(parts[part], examples, part) for part in PARTS},
            unseen_classes=not any(each.name.casefold() in seen for each in parts["test"]),
            preprocessing=_preprocessing(deciding, findings),
            side=median_side(deciding),
        ),
        skipped=sorted(findings.skipped, key=lambda each: each.path),
        parts=parts,
    )
    append_index(out, index)
    return index


def labelled_examples(findings: Findings, folders: layout.Folders | None) -> list[Example]:
    """In the order of their paths. Those that lie in no class's folder join the skipped."""
    places, examples = layout.places({path[:-1] for path, _ in findings.pictures}, folders), []
    for path, picture in sorted(findings.pictures):
        if place := places.get(path[:-1]):
            examples.append(Example("/".join(path), picture, place))
        else:
            findings.add(path, InputError("is not in the folder of a class"))
    _require_classes(examples, findings)
    return examples


def _require_classes(examples: Sequence[Example], findings: Findings) -> None:
    if (classes := len({example.place.name for example in examples})) < 2:
        message = f"at least 2 classes are needed, each a folder of images, but there are {classes}"
        if first := min(findings.skipped, key=lambda each: each.path, default=None):
            message += f". Of {len(findings.skipped)} skipped files, {first.path!r} {first.reason}"
        raise InputError(message)


def _labels(examples: Sequence[Example]) -> dict[str, set[str]]:
    """By digest. A label is the last folder alone, since `day0/cat` may repeat `day1/Cat`."""
    labels = defaultdict(set)
    for example in examples:
        labels[example.picture.digest].add(example.place.name.rpartition("/")[2].casefold())
    return labels


def _each_once(
    examples: Sequence[Example], original_of: Mapping[str, str], findings: Findings
) -> list[Example]:
    """An image and its copies become one example, in one class of their most held-out part."""

    def rank(example: Example) -> tuple[int, bytes, bool]:
        # Between classes a hash decides, since the first in the alphabet would take them all.
        original = original_of[example.picture.digest]
        lot = hashlib.sha256(f"{original} {example.place.name}".encode()).digest()
        return -PARTS.index(example.place.part or "train"), lot, example.picture.digest != original

    first: dict[str, Example] = {}
    for example in sorted(examples, key=rank):
        twin = first.setdefault(original_of[example.picture.digest], example)
        if twin is not example:
            reason = f"is the same image as {twin.path}"
            if twin.place.part != example.place.part:
                reason += f", in the {twin.place.part} part"
            elif twin.place != example.place:
                reason += ", in another class"
            findings.skipped.append(Skipped(path=example.path, reason=reason))
    # Files with one thumbnail can differ in their larger pictures. The last of these is the best.
    by_detail = sorted((picture for _, picture in findings.pictures), key=_detail)
    pictures = {picture.digest: picture for picture in by_detail}
    return [example._replace(picture=pictures[original]) for original, example in first.items()]


def _detail(picture: Picture) -> tuple[int, str]:
    return math.prod(picture.larger.shape) if picture.larger else 0, picture.key


def _classes(examples: Sequence[Example], part: Part) -> list[StoredClass]:
    pictures: dict[layout.Place, list[Picture]] = defaultdict(list)
    for example in examples:
        if example.place.part == part:
            pictures[example.place].append(example.picture)
    return [
        StoredClass(place.name, place.group, sorted(pictures[place])) for place in sorted(pictures)
    ]


def _part_facts(
    classes: Sequence[StoredClass], examples: Sequence[Example], part: Part
) -> PartFacts:
    empty = StoredClass(min(each.place.name for each in examples), "", [])
    smallest = min(classes, key=lambda each: len(each.pictures), default=empty)
    return PartFacts(
        classes=len(classes),
        examples=sum(example.place.part == part for example in examples),
        smallest_class=smallest.name,
        smallest_class_examples=len(smallest.pictures),
    )


def _preprocessing(pictures: Sequence[Picture], findings: Findings) -> Preprocessing:
    side = min(max(median_side(pictures), _SMALLEST_DEFAULT_SIDE), LARGEST_DEFAULT_SIDE)
    return Preprocessing(
        height=side,
        width=side,
        channels=3 if any(picture.shape[2] == 3 for picture in pictures) else 1,
        invert=2 * sum(picture.digest in findings.on_paper for picture in pictures) > len(pictures),
        array_max=findings.array_max,
    )
