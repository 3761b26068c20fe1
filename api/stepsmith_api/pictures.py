"""Single images of a dataset, by their keys. A page asks for a hundred of one dataset at once."""

import io
import threading
from collections import defaultdict
from functools import lru_cache, partial

from PIL import Image

from stepsmith.data.images.albums import Album, StoredAlbum
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import THUMBNAIL_SIDE, Pixels, as_picture
from stepsmith_shared.backend import Backend
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.storage.layout import dataset_path

_OPEN_ALBUMS = 4
"""An album holds the index of all its dataset's images, which takes seconds to read."""


class Pictures:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._album = lru_cache(_OPEN_ALBUMS)(self._opened)
        self._opening = defaultdict[str, threading.Lock](threading.Lock)

    def png(self, dataset: str, key: str) -> bytes:
        """Square, as a network sees it, and no larger than a thumbnail."""
        with self._opening[dataset]:
            album, preprocessing = self._album(dataset)
        return as_png(album.pictures([key], preprocessing)[0])

    def _opened(self, dataset: str) -> tuple[Album, Preprocessing]:
        database, storage = self._backend.database, self._backend.storage
        facts = ServiceResources(database, storage).splits(dataset)[STANDARD]
        side = min(facts.side, THUMBNAIL_SIDE)
        shown = Preprocessing(height=side, width=side, channels=facts.preprocessing.channels)
        if dataset not in BUILT_IN:
            file = partial(storage.open, dataset_path(dataset), read_ahead=False)
            return StoredAlbum(file), shown
        from stepsmith.data.images.built_in import load_album  # scikit-learn is slow to import

        return load_album(dataset), shown


def as_png(pixels: Pixels) -> bytes:
    Image.fromarray(as_picture(pixels)).save(png := io.BytesIO(), "PNG")
    return png.getvalue()
