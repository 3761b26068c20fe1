"""A user's dataset as it is stored: thumbnails end to end, an index as JSON, the index's length."""

import hashlib
import json
import math
import os
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
from pydantic import BaseModel

from stepsmith.core.parts import PARTS, Part
from stepsmith.data.images.copies import CopyFinder
from stepsmith.data.images.dataset import Dataset, ImageClass
from stepsmith.data.images.encodings import Encoding
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.sketches import SKETCH, sketches_of
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import DatasetUnavailableError

FORMAT_VERSION = 2
"""Format 1 has the same layout, but may hold re-encoded or resized copies of an image."""
_LENGTH_BYTES = 8


class Picture(NamedTuple):
    digest: str
    offset: int
    shape: tuple[int, int, int]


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


def append_picture(file: IO[bytes], thumbnail: Pixels) -> Picture:
    height, width, channels = thumbnail.shape
    shape, content = (height, width, channels), thumbnail.tobytes()
    picture = Picture(_digest(shape, content), file.tell(), shape)
    file.write(content)
    return picture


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
        return Index.model_validate(document)
    except (ValueError, KeyError, TypeError, OverflowError, OSError):
        raise _damaged() from None


def read_picture(file: IO[bytes], picture: Picture) -> Pixels:
    file.seek(picture.offset)
    content = file.read(math.prod(picture.shape))
    if _digest(picture.shape, content) != picture.digest:
        raise _damaged()
    return np.frombuffer(content, np.uint8).reshape(picture.shape)


def read_dataset(file: IO[bytes], preprocessing: Preprocessing) -> Dataset:
    index = read_index(file)
    may_hold_copies = index.format_version == 1
    pictures = [x for part in PARTS for each in index.parts[part] for x in each.pictures]
    images = np.empty((len(pictures), *preprocessing.shape), np.uint8)
    whole = ImageClass("", images, sketches=(sketches := np.empty(len(pictures), SKETCH)))
    with CopyFinder() as finder:
        # In the file's own order, which storage reads fastest.
        for place, picture in sorted(enumerate(pictures), key=lambda each: each[1].offset):
            thumbnail = read_picture(file, picture)
            images[place] = preprocessing.fit(thumbnail)
            sketches[place] = sketches_of(thumbnail[None])[0]
            if may_hold_copies:
                finder.add(picture.digest, thumbnail, Encoding(thumbnail.shape[:2]))
        if original_of := finder.originals():
            originals = [original_of[picture.digest] for picture in pictures]
            whole = whole._replace(originals=np.unique(originals, return_inverse=True)[1])
    parts: dict[Part, list[ImageClass]] = {part: [] for part in PARTS}
    end = 0
    for part in PARTS:
        for name, group, own in index.parts[part]:
            start, end = end, end + len(own)
            parts[part].append(whole.subset(slice(start, end))._replace(name=name, group=group))
    return replace(Dataset.of(index.facts, preprocessing, parts), predates_marks=may_hold_copies)


def _digest(shape: tuple[int, int, int], content: bytes) -> str:
    return hashlib.sha256(str(shape).encode() + content).hexdigest()[:24]


def _damaged() -> DatasetUnavailableError:
    return DatasetUnavailableError("the stored dataset is damaged; upload it again")
