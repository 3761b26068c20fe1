"""Omniglot, by Lake, Salakhutdinov and Tenenbaum (Science, 2015; MIT licence)."""

import hashlib
import logging
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, TypeVar

import numpy as np
import safetensors.numpy

from stepsmith.core import paths
from stepsmith.core.parts import PARTS, Part
from stepsmith.data.images.dataset import ImageClass, Keys, numbered_keys
from stepsmith.data.images.download import obtain
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import DatasetUnavailableError, InputError

T = TypeVar("T")

log = logging.getLogger(__name__)


class Archive(NamedTuple):
    name: str
    md5: str
    characters: int


SOURCE_URL = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/"
ARCHIVES = (
    Archive("images_background.zip", "68d2efa1b9178cc56df9314c21c6e718", 964),
    Archive("images_evaluation.zip", "6b91aef0f799c5bb55b94e3f2daec811", 659),
)
DRAWINGS = 20

# The split of Vinyals et al. (2016), but all of Gurmukhi trains: theirs has it on both sides.
VALIDATION_ALPHABETS = {"Armenian", "Bengali", "Early_Aramaic", "Hebrew", "Mkhedruli_(Georgian)"}
TEST_ALPHABETS = {
    *("Kannada", "Keble", "Malayalam", "Manipuri", "Mongolian", "Old_Church_Slavonic_(Cyrillic)"),
    *("Oriya", "Sylheti", "Syriac_(Serto)", "Tengwar", "Tibetan", "ULOG"),
}


def load_omniglot(split: str, preprocessing: Preprocessing) -> dict[Part, list[ImageClass]]:
    parts: dict[Part, list[ImageClass]] = {part: [] for part in PARTS}
    for archive in ARCHIVES:
        path = _obtained(archive)
        characters = sorted(_cached_characters(archive, path, preprocessing).items())
        for (character, drawings), keys in zip(characters, _keys(archive, path), strict=True):
            alphabet = character.split("/")[0]
            is_test = archive == ARCHIVES[1] if split == "lake" else alphabet in TEST_ALPHABETS
            part: Part = "validation" if alphabet in VALIDATION_ALPHABETS else "train"
            found = ImageClass(character, drawings, alphabet, keys=keys)
            parts["test" if is_test else part].append(found)
    return parts


def omniglot_by_key() -> dict[str, bytes]:
    """Each drawing's PNG file."""
    files: dict[str, bytes] = {}
    for archive in ARCHIVES:
        path = _obtained(archive)
        characters = sorted(_read_characters(archive, path, lambda file, _: file.read()).items())
        for (_, drawings), keys in zip(characters, _keys(archive, path), strict=True):
            files.update(zip(keys.tolist(), drawings, strict=True))
    return files


def _obtained(archive: Archive) -> Path:
    names = [each.name for each in ARCHIVES]
    return obtain("omniglot", SOURCE_URL, names, archive.name, archive.md5)


def _keys(archive: Archive, path: Path) -> Keys:
    """[characters, drawings], with the characters in the order of their names."""
    return numbered_keys(path.read_bytes(), archive.characters * DRAWINGS).reshape(-1, DRAWINGS)


def _cached_characters(
    archive: Archive, path: Path, preprocessing: Preprocessing
) -> dict[str, Pixels]:
    # The cache lives in the home because the data folder may be read-only.
    key = hashlib.sha256(path.read_bytes() + str(preprocessing.shape).encode()).hexdigest()
    cache = paths.home() / "cache" / f"omniglot-{key[:32]}.safetensors"
    if not cache.exists():
        log.info("Reading %s", archive.name)
        drawings = _read_characters(archive, path, preprocessing.read)
        characters = {character: np.stack(images) for character, images in drawings.items()}
        paths.write_whole(cache, safetensors.numpy.save(characters))
    return safetensors.numpy.load_file(cache)


def _read_characters(
    archive: Archive, path: Path, read: Callable[[IO[bytes], str], T]
) -> dict[str, list[T]]:
    drawings = defaultdict(list)
    try:
        with zipfile.ZipFile(path) as zipped:
            for name in sorted(zipped.namelist()):
                file = PurePosixPath(name.replace("\\", "/"))  # as PowerShell writes them
                if file.suffix == ".png" and not file.name.startswith("."):
                    with zipped.open(name) as content:
                        character = "/".join(file.parts[-3:-1])
                        drawings[character].append(read(content, name))
    except (zipfile.BadZipFile, zlib.error, InputError) as error:
        raise DatasetUnavailableError(
            f"{path} is damaged ({error}); replace or delete it"
        ) from error
    whole = sum(len(images) == DRAWINGS for images in drawings.values())
    if not whole == len(drawings) == archive.characters:
        raise DatasetUnavailableError(
            f"{path} should hold {archive.characters} characters of {DRAWINGS} drawings each, "
            f"but holds {len(drawings)}, of which {whole} are whole; replace or delete it"
        )
    return drawings
