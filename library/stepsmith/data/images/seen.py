"""What a weights file records of the images that φ has seen."""

import base64
import hashlib
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel

from stepsmith.data.images.marks import MARK, Marks


def packed(marks: Marks) -> str:
    return base64.b64encode(marks.tobytes()).decode()


def unpacked(text: str) -> Marks:
    return np.frombuffer(base64.b64decode(text, validate=True), MARK)


def _readable(text: str) -> str:
    unpacked(text)
    return text


PackedMarks = Annotated[str, AfterValidator(_readable)]


class SeenDataset(BaseModel):
    digest: str
    """Its `split_digest`. It is empty for what a φ of format 1 saw, which is known only in part."""
    trained: PackedMarks
    validated: PackedMarks = ""
    first_images: list[str] = []
    """A hash of one image of each class. Names would be open to guessing, however hashed."""
    public_names: list[str] = []
    """Hashes of the names of the classes, for a built-in dataset alone."""


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def name_hash(name: str) -> str:
    return short_hash(name.casefold().encode())
