"""A user's dataset as it is stored: thumbnails end to end, an index as JSON, the index's length."""

import hashlib
import json
import math
import os
from typing import IO, NamedTuple

import numpy as np
from pydantic import BaseModel

from stepsmith.data.dataset import Dataset, ImageClass
from stepsmith.data.facts import PARTS, DatasetFacts, Part
from stepsmith.data.preprocessing import Preprocessing
from stepsmith.data.viewing import Pixels
from stepsmith.errors import DatasetUnavailableError

FORMAT_VERSION = 1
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
    parts: dict[Part, list[ImageClass]] = {part: [] for part in PARTS}
    places: list[tuple[Picture, Pixels]] = []
    for part, classes in index.parts.items():
        for name, group, pictures in classes:
            images = np.empty((len(pictures), *preprocessing.shape), np.uint8)
            parts[part].append(ImageClass(name, images, group))
            places += zip(pictures, images, strict=True)
    # In the file's own order, which storage reads fastest.
    for picture, place in sorted(places, key=lambda each: each[0].offset):
        place[:] = preprocessing.fit(read_picture(file, picture))
    return Dataset.of(index.facts, preprocessing, parts)


def _digest(shape: tuple[int, int, int], content: bytes) -> str:
    return hashlib.sha256(str(shape).encode() + content).hexdigest()[:24]


def _damaged() -> DatasetUnavailableError:
    return DatasetUnavailableError("the stored dataset is damaged; upload it again")
