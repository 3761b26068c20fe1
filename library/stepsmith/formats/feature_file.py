"""A file of a few images' features. Its name tells which images it may hold.

The name is a short tag for each image. So a listing shows which files are worth reading, however
many there are. Two images can share a tag, and only the keys inside the file count.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.formats.tensor_file import decode, encode

FeatureArray: TypeAlias = NDArray[np.float16]

MOST_IMAGES = 24
"""They are a few seconds' work, and their tags fit in a name on any file system."""
FEATURES, CLAIM = ".safetensors", ".claim"
"""The endings of a file of features, and of an empty file that says they are being computed."""
_TAG_LENGTH = 4


def tag_of(key: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(key.encode()).digest())[:_TAG_LENGTH].decode()


def name_for(keys: Sequence[str], ending: str) -> str:
    return "".join(map(tag_of, keys)) + ending


def tags_in(name: str) -> set[str]:
    stem = name.partition(".")[0]
    return {stem[at : at + _TAG_LENGTH] for at in range(0, len(stem), _TAG_LENGTH)}


def features_to_bytes(by_key: Mapping[str, FeatureArray]) -> bytes:
    return encode("features", {"features": np.stack(list(by_key.values()))}, {"keys": list(by_key)})


def features_from_bytes(content: bytes) -> dict[str, FeatureArray]:
    """A file that is damaged or cut short is a `WeightsError`."""
    arrays, document = decode("features", content)
    return dict(zip(document["keys"], arrays["features"], strict=True))
