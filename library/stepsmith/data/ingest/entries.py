"""The files of a folder, a zip or a tar. Nothing is ever extracted: a name is only a label."""

import io
import lzma
import os
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from stepsmith.data.ingest import limits
from stepsmith.errors import InputError

ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)

_LITTER = {
    *("__macosx", ".ds_store", ".localized", ".spotlight-v100", ".trashes", ".fseventsd", "icon\r"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
}
_SIDECARS = (".aae", ".xmp")  # in which photo apps note their edits
_VIDEOS = (".mov", ".mp4")
_VIDEO = "is a video"


class Entry(NamedTuple):
    path: tuple[str, ...]
    open: Callable[[], IO[bytes]]
    flaw: str | None
    """Why it must not be read."""
    file: Path | None
    """Where it is, if in a folder."""


def folder_entries(folder: Path) -> Iterator[Entry]:
    """Links are followed, as the folder is the user's own; but none back into itself."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Entry]:
        for path in here.iterdir():
            name = os.fsencode(path.relative_to(folder).as_posix())
            can_enter = os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)
            if not can_enter or path.name.startswith(".") or _is_litter(path.name):
                size = path.stat().st_size if os.path.isfile(path) else None
                yield from _entry(tally, name, size, partial(io.FileIO, path), path)
            elif path.resolve() not in above:
                yield from walk(path, above | {path.resolve()})

    tally = limits.Tally()
    return _without_live_videos(walk(folder, frozenset([folder.resolve()])))


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    # macOS writes UTF-8 names without saying so; Windows writes its code page.
    try:
        return zipfile.ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(file)


def zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    return _without_live_videos(_zip_members(archive))


def tar_entries(file: IO[bytes]) -> Iterator[Entry]:
    return _without_live_videos(_tar_members(file))


def _without_live_videos(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A Live Photo is an image and a video of the same name. Only other videos need a mention."""
    videos, others = [], set()
    for entry in entries:
        if entry.flaw == _VIDEO:
            videos.append(entry)
        else:
            others.add(_stem(entry))
            yield entry
    yield from (video for video in videos if _stem(video) not in others)


def _stem(entry: Entry) -> str:
    return os.path.splitext("/".join(entry.path))[0].casefold()


def _zip_members(archive: zipfile.ZipFile) -> Iterator[Entry]:
    members = archive.infolist()
    limits.Tally().add(len(members), sum(member.file_size for member in members))
    tally = limits.Tally()
    for member in members:
        if member.flag_bits & 1:
            raise InputError("the zip has a password; make one without")
        if member.compress_type == 9:
            raise InputError("the zip uses Deflate64, which cannot be read; use tar, or 7-Zip")
        name = member.filename
        if "/" not in name.rstrip("/"):
            name = name.replace("\\", "/")  # as PowerShell writes them
        if not name.endswith("/"):
            size = None if stat.S_ISLNK(member.external_attr >> 16) else member.file_size
            yield from _entry(tally, name.encode(), size, partial(archive.open, member))


def _tar_members(file: IO[bytes]) -> Iterator[Entry]:
    tally = limits.Tally()
    file.seek(0)
    with tarfile.open(fileobj=file, encoding="utf-8") as archive:
        for member in archive:
            if member.isdir():
                tally.add(entries=1)
                continue
            name = member.name.encode(errors="surrogateescape")
            size = member.size if member.isfile() else None
            yield from _entry(tally, name, size, partial(_in_memory, archive, member))
        # `tarfile` takes a cut or a bad header for the end, and leaves the checksum unread.
        rest = archive.fileobj.read(2**20)
        if not rest or any(rest):
            raise EOFError("it does not end as a tar does")


def _in_memory(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    """Decoders seek, and each step back in a compressed tar would unpack it from the start."""
    file = archive.extractfile(member)
    assert file is not None
    return io.BytesIO(file.read())


def _entry(
    tally: limits.Tally,
    raw_name: bytes,
    size: int | None,
    open: Callable[[], IO[bytes]],
    file: Path | None = None,
) -> Iterator[Entry]:
    """Nothing, for litter. Only a plain file has a size."""
    tally.add(entries=1, unpacked_bytes=size or 0)
    # macOS stores accents apart from their letters.
    name = unicodedata.normalize("NFC", raw_name.decode(errors="backslashreplace"))
    path = tuple(part for part in name[: limits.MAX_PATH_LENGTH].split("/") if part != ".")
    flaws = {
        "has a path that leads out of the archive": name.startswith("/") or ".." in path,
        f"has a path of over {limits.MAX_PATH_LENGTH} characters": (
            len(name) > limits.MAX_PATH_LENGTH
        ),
        "is hidden": any(part.startswith(".") for part in path),
        "is a link, a device or a locked folder": size is None,
        _VIDEO: name.casefold().endswith(_VIDEOS),
        f"is larger than {limits.MAX_FILE_BYTES:,} bytes": (size or 0) > limits.MAX_FILE_BYTES,
    }
    if not any(map(_is_litter, path)) and not name.casefold().endswith(_SIDECARS):
        flaw = next((flaw for flaw, applies in flaws.items() if applies), None)
        yield Entry(path if flaw else tuple(filter(None, path)), open, flaw, file)


def _is_litter(name: str) -> bool:
    return name.casefold() in _LITTER or name.startswith("._") or name.endswith("Zone.Identifier")
