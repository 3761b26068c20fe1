"""A few of a dataset's images at a time, by their keys, and at any size."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, Protocol, TypeVar

import numpy as np

from stepsmith.data.images.dataset_file import pictures_in, read_index
from stepsmith.data.images.pictures import content_of, decoded, in_file_order
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import DatasetUnavailableError

T = TypeVar("T")


class Album(Protocol):
    def pictures(self, keys: Iterable[str], preprocessing: Preprocessing) -> Pixels:
        """[keys, height, width, channels]. Several threads may call it at once."""


class StoredAlbum:
    """It keeps the index, and opens the file for each call."""

    def __init__(self, opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> None:
        self._opened = opened
        with opened() as file:
            self._pictures = {each.key: each for each in pictures_in(read_index(file).parts)}

    def pictures(self, keys: Iterable[str], preprocessing: Preprocessing) -> Pixels:
        wanted = [each.stored_for(preprocessing.side) for each in _found(self._pictures, keys)]
        with self._opened() as file:
            contents = {place: content_of(file, each) for place, each in in_file_order(wanted)}
        fitted = [preprocessing.fit(decoded(contents[n], each)) for n, each in enumerate(wanted)]
        return _stacked(fitted, preprocessing)


class AlbumInMemory:
    """For a built-in dataset, each of whose small images is an array or a file's content."""

    def __init__(self, images: Mapping[str, Pixels | bytes]) -> None:
        self._images = images

    def pictures(self, keys: Iterable[str], preprocessing: Preprocessing) -> Pixels:
        fitted = [
            preprocessing.read(io.BytesIO(each), "of a built-in dataset")
            if isinstance(each, bytes)
            else preprocessing.fit(each)
            for each in _found(self._images, keys)
        ]
        return _stacked(fitted, preprocessing)


def _found(by_key: Mapping[str, T], keys: Iterable[str]) -> list[T]:
    try:
        return [by_key[str(key)] for key in keys]
    except KeyError as error:
        raise DatasetUnavailableError(f"the dataset has no image with the key {error}") from None


def _stacked(images: Sequence[Pixels], preprocessing: Preprocessing) -> Pixels:
    return np.array(images, np.uint8).reshape(-1, *preprocessing.shape)
