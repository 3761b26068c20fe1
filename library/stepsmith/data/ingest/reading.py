"""Decode every image of a folder or an archive, once, into the pictures of a dataset's file."""

import errno
import io
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import joblib
from PIL import Image

from stepsmith.data.images import viewing
from stepsmith.data.images.dataset_file import Skipped
from stepsmith.data.images.encodings import Encoding, encoding_of
from stepsmith.data.images.pictures import Compressed, Picture, append_larger, append_picture
from stepsmith.data.images.viewing import LARGEST_SIDE, THUMBNAIL_SIDE, Pixels
from stepsmith.data.ingest import arrays, entries, limits, room
from stepsmith.data.ingest.entries import Entry
from stepsmith.errors import InputError

_BATCH_BYTES = 16 * 2**20
_BATCH_IMAGES = 256
_UNREADABLE = (*entries.ARCHIVE_ERRORS, OSError)
_MAX_THREADS = 4
_BYTES_WORTH_A_THREAD = 8192  # smaller files spend their time in Python, where threads only queue


class Decoded(NamedTuple):
    thumbnail: Pixels
    encoding: Encoding
    larger: Compressed | None = None

    @classmethod
    def of(cls, image: Image.Image) -> "Decoded":
        if max(image.size) <= THUMBNAIL_SIDE:
            return cls(viewing.reduced(image, THUMBNAIL_SIDE)[0], encoding_of(image))
        thumbnail, larger = viewing.reduced(image, THUMBNAIL_SIDE, LARGEST_SIDE)
        return cls(thumbnail, encoding_of(image), Compressed.of(larger))


@dataclass
class Findings:
    out: IO[bytes]
    larger_out: IO[bytes]
    on_picture: Callable[[str, Pixels, Encoding], None]
    on_estimate: Callable[[int], None]
    """Is told about how many bytes will be stored, before any image is decoded."""
    pictures: list[tuple[tuple[str, ...], Picture]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    on_paper: set[str] = field(default_factory=set)
    """The digests of the pictures whose edge is white."""
    array_max: float = 255.0

    def add(self, path: tuple[str, ...], decoded: Decoded | InputError) -> None:
        if isinstance(decoded, InputError):
            self.skipped.append(Skipped(path="/".join(path), reason=str(decoded)))
            return
        thumbnail, encoding, larger = decoded
        picture = append_picture(self.out, thumbnail)
        if larger:
            picture = picture._replace(larger=append_larger(self.larger_out, larger))
        self.pictures.append((path, picture))
        self.on_picture(picture.digest, thumbnail, encoding)
        if viewing.is_on_paper(thumbnail[None]):
            self.on_paper.add(picture.digest)


def read_source(
    source: Path | IO[bytes],
    out: IO[bytes],
    larger_out: IO[bytes],
    on_picture: Callable[[str, Pixels, Encoding], None] = lambda *_: None,
    on_estimate: Callable[[int], None] = lambda _: None,
) -> Findings:
    """`source` is a folder, or an open zip, tar or npz. Thumbnails go to `out`."""
    findings = Findings(out, larger_out, on_picture, on_estimate)
    if isinstance(source, Path):
        _read_files(partial(entries.folder_entries, source), findings)
        return findings
    try:
        source.seek(0)
        if tarfile.is_tarfile(source):
            _read_files(partial(entries.tar_entries, source), findings)
        elif not zipfile.is_zipfile(source):
            raise InputError("the file is not a zip, tar or npz, or it is cut short")
        elif arrays.is_npz(archive := entries.open_zip(source)):
            _read_arrays(arrays.read_npz(archive), findings)
        else:
            _read_files(partial(entries.zip_entries, archive), findings)
    except (*_UNREADABLE, UnicodeDecodeError, NotImplementedError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # our disk, not their file
            raise
        raise InputError(f"the archive is damaged or cut short: {error}") from None
    return findings


def _read_arrays(found: arrays.LabelledArrays, findings: Findings) -> None:
    findings.array_max = 255.0 if found.white == 1 else found.white
    height, width, *colours = viewing.as_picture(found.images[0]).shape
    findings.on_estimate(len(found.images) * room.stored_bytes(height, width, not colours))
    for index, (array, label) in enumerate(zip(found.images, found.labels, strict=True)):
        path = (label, f"images[{index}]")
        if not label:
            findings.add(path[1:], InputError("has no label, only NaN or empty text"))
            continue
        try:
            findings.add(
                path, Decoded.of(viewing.from_array(viewing.as_picture(array), found.white))
            )
        except InputError as error:
            findings.add(path, error)


def _read_files(list_entries: Callable[[], Iterable[Entry]], findings: Findings) -> None:
    # Headers first, so that a dataset past a limit is refused before any image is decoded.
    tally, stored = limits.Tally(), 0
    for entry in list_entries():
        pixels = 0
        if not entry.flaw:
            with (
                suppress(InputError, *_UNREADABLE),
                entry.open() as file,
                viewing.opened(file) as image,
            ):
                pixels = image.width * image.height
                stored += room.stored_bytes(*image.size, Image.getmodebase(image.mode) == "L")
        tally.add(pixels=pixels)
    findings.on_estimate(stored)
    with ThreadPoolExecutor(min(joblib.cpu_count(), _MAX_THREADS)) as pool:
        for batch in _batches(list_entries(), findings):
            paths, contents = zip(*batch, strict=True)
            is_heavy = sum(map(len, contents)) > _BYTES_WORTH_A_THREAD * len(batch)
            results = pool.map(_decode, contents) if is_heavy else map(_decode, contents)
            for path, decoded in zip(paths, results, strict=True):
                findings.add(path, decoded)


def _batches(
    found: Iterable[Entry], findings: Findings
) -> Iterator[list[tuple[tuple[str, ...], bytes]]]:
    batch, size = [], 0
    for entry in found:
        if entry.flaw:
            findings.add(entry.path, InputError(entry.flaw))
            continue
        try:
            with entry.open() as file:
                batch.append((entry.path, content := file.read()))
        except _UNREADABLE as error:
            findings.add(entry.path, InputError(f"cannot be read: {error}"))
            continue
        size += len(content)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_IMAGES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _decode(content: bytes) -> Decoded | InputError:
    try:
        with viewing.opened(io.BytesIO(content)) as image:
            return Decoded.of(image)
    except InputError as error:
        return error
