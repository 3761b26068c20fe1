"""Omniglot, by Lake, Salakhutdinov and Tenenbaum (Science, 2015; MIT licence)."""

import hashlib
import logging
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from stepsmith.core import paths
from stepsmith.core.parts import PARTS, Part
from stepsmith.data.images.dataset import ImageClass
from stepsmith.data.images.download import obtain
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.viewing import Pixels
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


def load_omniglot(split: str, preprocessing: Preprocessing) -> dict[Part, list[ImageClass]]:
    parts: dict[Part, list[ImageClass]] = {part: [] for part in PARTS}
    for archive in ARCHIVES:
        for character, drawings in sorted(_cached_characters(archive, preprocessing).items()):
            alphabet = character.split("/")[0]
            is_test = archive == ARCHIVES[1] if split == "lake" else alphabet in TEST_ALPHABETS
            part: Part = "validation" if alphabet in VALIDATION_ALPHABETS else "train"
            parts["test" if is_test else part].append(ImageClass(character, drawings, alphabet))
    return parts


def _cached_characters(archive: Archive, preprocessing: Preprocessing) -> dict[str, Pixels]:
    names = [each.name for each in ARCHIVES]
    path = obtain("omniglot", SOURCE_URL, names, archive.name, archive.md5)
    # The cache lives in the home because the data folder may be read-only.
    key = hashlib.sha256(path.read_bytes() + str(preprocessing.shape).encode()).hexdigest()
    cache = paths.home() / "cache" / f"omniglot-{key[:32]}.safetensors"
    if not cache.exists():
        log.info("Reading %s", archive.name)
        characters = _read_characters(archive, path, preprocessing)
        paths.write_whole(cache, safetensors.numpy.save(characters))
    return safetensors.numpy.load_file(cache)


def _read_characters(
    archive: Archive, path: Path, preprocessing: Preprocessing
) -> dict[str, Pixels]:
    drawings = defaultdict(list)
    try:
        with zipfile.ZipFile(path) as zipped:
            for name in sorted(zipped.namelist()):
                file = PurePosixPath(name.replace("\\", "/"))  # as PowerShell writes them
                if file.suffix == ".png" and not file.name.startswith("."):
                    with zipped.open(name) as content:
                        character = "/".join(file.parts[-3:-1])
                        drawings[character].append(preprocessing.read(content, name))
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
