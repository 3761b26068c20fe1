"""The weights file: φ, and all that is needed to use it."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from stepsmith import tensor_file
from stepsmith.arrays import NamedArrays
from stepsmith.data.preprocessing import Preprocessing
from stepsmith.data.seen import SeenDataset
from stepsmith.errors import WeightsError
from stepsmith.spec import JobSpec
from stepsmith.spec.named import without_paths

_KIND = "weights"


class Metadata(BaseModel):
    spec: JobSpec
    preprocessing: Preprocessing | None
    """None for a task without images."""
    dataset_digest: str
    seen: list[SeenDataset] = Field([], repr=False)
    """The images that this φ, or one that it began as, was trained or selected on."""
    trained_classes: list[str] = Field([], exclude=True, repr=False)
    """All that format 1 knew of those: hashes of each class's name and of its first image."""
    step: int
    versions: dict[str, str]


@dataclass(frozen=True)
class Weights:
    phi: NamedArrays
    metadata: Metadata
    stored: bytes | None = field(default=None, repr=False, compare=False)
    """The file that it was read from.

    A job's tasks derive from the bytes of its `init_from`, so no later release may rewrite them.
    """

    def to_bytes(self) -> bytes:
        if self.stored is not None:
            return self.stored
        document = self.metadata.model_dump(mode="json")
        return tensor_file.encode(
            _KIND, self.phi, document | {"spec": without_paths(document["spec"])}
        )

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Weights":
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except WeightsError as error:
            raise WeightsError(f"{path} {error}") from None

    @classmethod
    def from_bytes(cls, content: bytes) -> "Weights":
        phi, document = tensor_file.decode(_KIND, content)
        try:
            return cls(phi, Metadata.model_validate(document), content)
        except ValidationError as error:
            name = ".".join(map(str, error.errors()[0]["loc"]))
            raise WeightsError(f"has a field that this stepsmith cannot read, {name}") from None
