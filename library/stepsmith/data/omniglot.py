"""Omniglot, by Lake, Salakhutdinov and Tenenbaum (Science, 2015; MIT licence)."""

import hashlib
import logging
import os
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pooch
import safetensors.numpy

from stepsmith import paths
from stepsmith.data.catalog import BUILT_IN, PARTS, Part
from stepsmith.data.dataset import Dataset
from stepsmith.data.preprocessing import Pixels
from stepsmith.errors import DatasetUnavailableError, InputError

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

_PREPROCESSING = BUILT_IN["omniglot"].preprocessing


def load_omniglot() -> Dataset:
    parts: dict[Part, list[Pixels]] = {part: [] for part in PARTS}
    for archive in ARCHIVES:
        for character, drawings in sorted(_cached_characters(archive).items()):
            parts[part_of(character.split("/")[0])].append(drawings)
    return Dataset(_PREPROCESSING, parts, unseen_classes=True, rotations=True)


def part_of(alphabet: str) -> Part:
    if alphabet in VALIDATION_ALPHABETS:
        return "validation"
    return "test" if alphabet in TEST_ALPHABETS else "train"


def _cached_characters(archive: Archive) -> dict[str, Pixels]:
    path = _obtain(archive)
    # The cache lives in the home because the data folder may be read-only.
    key = hashlib.sha256(path.read_bytes() + _PREPROCESSING.model_dump_json().encode()).hexdigest()
    cache = paths.home() / "cache" / f"omniglot-{key[:32]}.safetensors"
    if not cache.exists():
        log.info("Reading %s", archive.name)
        paths.write_whole(cache, safetensors.numpy.save(_read_characters(archive, path)))
    return safetensors.numpy.load_file(cache)


def _obtain(archive: Archive) -> Path:
    """A download is verified by its checksum; a file that the user placed, by its structure."""
    folder = paths.data_dir() / "omniglot"
    if not (folder / archive.name).exists():
        source = (os.environ.get("STEPSMITH_OMNIGLOT_URL") or SOURCE_URL).rstrip("/")
        log.info("Downloading %s", archive.name)
        try:
            pooch.retrieve(f"{source}/{archive.name}", f"md5:{archive.md5}", archive.name, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise DatasetUnavailableError(
                f"could not download {archive.name} ({cause}). "
                f"Get {' and '.join(each.name for each in ARCHIVES)} from {SOURCE_URL} "
                f"and put them, still zipped, in {folder}"
            ) from error
    return folder / archive.name


def _read_characters(archive: Archive, path: Path) -> dict[str, Pixels]:
    drawings = defaultdict(list)
    try:
        with zipfile.ZipFile(path) as zipped:
            for name in sorted(zipped.namelist()):
                file = PurePosixPath(name.replace("\\", "/"))  # as PowerShell writes them
                if file.suffix == ".png" and not file.name.startswith("."):
                    with zipped.open(name) as content:
                        character = "/".join(file.parts[-3:-1])
                        drawings[character].append(_PREPROCESSING.read(content, name))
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
    return {character: np.stack(images) for character, images in drawings.items()}
