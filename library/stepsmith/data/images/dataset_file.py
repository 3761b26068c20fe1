"""A user's dataset as it is stored: thumbnails, larger pictures, a JSON index, and its length.

The larger pictures lie apart, so that storage never fetches them for a small network.
"""

import json
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, TypeAdapter

from stepsmith.core.parts import PARTS, Part
from stepsmith.data.images.copies import CopyFinder
from stepsmith.data.images.dataset import Dataset, ImageClass
from stepsmith.data.images.encodings import Encoding
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.pictures import Picture, damaged, in_file_order, read_picture
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.sketches import SKETCH, sketches_of
from stepsmith.data.images.viewing import LARGEST_SIDE, THUMBNAIL_SIDE
from stepsmith.errors import DatasetUnavailableError

FORMAT_VERSION = 2
"""Format 1 has no larger pictures, and may hold re-encoded or resized copies of an image."""
_LENGTH_BYTES = 8


class StoredClass(NamedTuple):
    name: str
    group: str
    pictures: list[Picture]
    """Each once, however many copies of it the user has."""


class Skipped(BaseModel):
    path: str
    reason: str


class Index(BaseModel):
    format_version: int = FORMAT_VERSION
    facts: DatasetFacts
    skipped: list[Skipped]
    parts: dict[Part, list[StoredClass]]


def pictures_in(parts: Mapping[Part, list[StoredClass]], *which: Part) -> list[Picture]:
    """Of those parts, or else of all."""
    return [x for part in which or PARTS for each in parts[part] for x in each.pictures]


def deciding_pictures(parts: Mapping[Part, list[StoredClass]]) -> list[Picture]:
    """Those that set a job's defaults: the training images, so that no test image can change φ."""
    return pictures_in(parts, "train") or pictures_in(parts)


def median_side(pictures: Sequence[Picture]) -> int:
    return statistics.median_low(max(x.stored_for(LARGEST_SIDE).shape[:2]) for x in pictures)


def append_index(file: IO[bytes], index: Index) -> None:
    text = index.model_dump_json().encode()
    file.write(text + len(text).to_bytes(_LENGTH_BYTES, "little"))
    file.flush()


def read_index(file: IO[bytes]) -> Index:
    try:
        end = file.seek(-_LENGTH_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(), "little")
        file.seek(end - length)
        document = json.loads(file.read(length))
        if document["format_version"] > FORMAT_VERSION:
            raise DatasetUnavailableError("the dataset is from a newer release; upgrade stepsmith")
        if document["format_version"] == 1:
            document["facts"] |= _facts_missing_in_format_1(document["parts"])
        return Index.model_validate(document)
    except (ValueError, KeyError, TypeError, OverflowError, OSError):
        raise damaged() from None


def _facts_missing_in_format_1(stored_parts: Any) -> dict[str, Any]:
    parts = TypeAdapter(dict[Part, list[StoredClass]]).validate_python(stored_parts)
    may_be_cut = any(THUMBNAIL_SIDE in picture.shape for picture in pictures_in(parts))
    return {"side": median_side(deciding_pictures(parts)), "cut_to_thumbnails": may_be_cut}


def read_dataset(file: IO[bytes], preprocessing: Preprocessing) -> Dataset:
    index = read_index(file)
    may_hold_copies = index.format_version == 1
    pictures = pictures_in(index.parts)
    wanted = [picture.stored_for(preprocessing.side) for picture in pictures]
    images = np.empty((len(pictures), *preprocessing.shape), np.uint8)
    sketches, keys = np.empty(len(pictures), SKETCH), np.array([x.key for x in pictures], str)
    whole = ImageClass("", images, sketches=sketches, keys=keys)
    with CopyFinder() as finder:
        for place, picture in in_file_order(pictures):
            thumbnail = read_picture(file, picture)
            sketches[place] = sketches_of(thumbnail[None])[0]
            if wanted[place] is picture:
                images[place] = preprocessing.fit(thumbnail)
            if may_hold_copies:
                finder.add(picture.digest, thumbnail, Encoding(thumbnail.shape[:2]))
        if original_of := finder.originals():
            originals = [original_of[picture.digest] for picture in pictures]
            whole = whole._replace(originals=np.unique(originals, return_inverse=True)[1])
    for place, stored in in_file_order(wanted):
        if stored is not pictures[place]:
            images[place] = preprocessing.fit(read_picture(file, stored))
    parts: dict[Part, list[ImageClass]] = {part: [] for part in PARTS}
    end = 0
    for part in PARTS:
        for name, group, own in index.parts[part]:
            start, end = end, end + len(own)
            parts[part].append(whole.subset(slice(start, end))._replace(name=name, group=group))
    return replace(Dataset.of(index.facts, preprocessing, parts), predates_marks=may_hold_copies)
