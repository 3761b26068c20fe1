"""The container of weights, checkpoints and features: safetensors, with a version and checksum."""

import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from stepsmith.core.arrays import NamedArrays
from stepsmith.errors import WeightsError

FORMAT_VERSIONS = {"weights": 2, "checkpoint": 2, "features": 1}


def encode(kind: str, tensors: NamedArrays, fields: dict[str, Any]) -> bytes:
    """The same tensors and fields always give the same bytes."""
    arrays = {name: np.asarray(value, order="C") for name, value in tensors.items()}
    document = {"kind": kind, "format_version": FORMAT_VERSIONS[kind], **fields}
    document["sha256"] = _checksum(arrays, document)
    # One entry, because safetensors writes several in a random order.
    return safetensors.numpy.save(arrays, {"stepsmith": json.dumps(document)})


def decode(kind: str, content: bytes) -> tuple[NamedArrays, dict[str, Any]]:
    try:
        header_size = int.from_bytes(content[:8], "little")
        document = json.loads(json.loads(content[8 : 8 + header_size])["__metadata__"]["stepsmith"])
        found, version, checksum = (
            document["kind"],
            int(document["format_version"]),
            document.pop("sha256"),
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise WeightsError(f"is not a stepsmith {kind} file") from None
    if found != kind:
        raise WeightsError(f"is a stepsmith {found} file, not a {kind} file")
    if version > (newest := FORMAT_VERSIONS[kind]):
        raise WeightsError(
            f"has format version {version}, but this release reads up to {newest}; "
            "upgrade stepsmith"
        )
    try:
        arrays = safetensors.numpy.load(content)
    except (SafetensorError, KeyError) as error:
        raise WeightsError(f"is damaged or cut short ({error})") from None
    if checksum != _checksum(arrays, document):
        raise WeightsError("is damaged: its checksum does not match")
    return dict(sorted(arrays.items())), document


def _checksum(arrays: NamedArrays, document: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
