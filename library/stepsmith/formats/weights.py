"""The weights file: φ, and all that is needed to use it."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, SerializeAsAny, ValidationError

from stepsmith.core.arrays import NamedArrays
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.seen import SeenDataset
from stepsmith.data.tables.encoding import Encoding
from stepsmith.data.tables.facts import ColumnFormat
from stepsmith.data.tables.groups import Cuts
from stepsmith.errors import WeightsError
from stepsmith.formats import tensor_file
from stepsmith.formats.upgrades import spec_version, upgraded_weights
from stepsmith.rules import parse_method
from stepsmith.spec.base import TaskSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.methods import MethodSpec
from stepsmith.spec.models import ModelSpec

_KIND = "weights"


class TableHeader(BaseModel):
    """How φ reads a table's rows."""

    encoding: Encoding
    group: ColumnFormat
    cuts: Cuts
    architecture: dict[str, Any] | None = None
    """The configuration of the user's own model."""


class Header(BaseModel):
    """All that it takes to use φ. It is shaped like a spec, so the same upgrades serve both."""

    task: TaskSpec
    """Only its `kind`."""
    seed: int
    model: ModelSpec | None
    method: Annotated[SerializeAsAny[MethodSpec], BeforeValidator(parse_method)]
    preprocessing: Preprocessing | None
    """None for a task without images."""
    table: TableHeader | None = None

    @classmethod
    def of(
        cls, spec: JobSpec, preprocessing: Preprocessing | None, table: TableHeader | None = None
    ) -> "Header":
        fields = spec.model_dump(
            include={"task": {"kind"}, "seed": True, "model": True, "method": True}
        )
        return cls(**fields, preprocessing=preprocessing, table=table)

    @property
    def kind(self) -> str:
        return self.task.kind


class Metadata(BaseModel):
    """How φ was made. Using φ needs none of it."""

    spec: dict[str, Any]
    """Of its job, with no local path. It is not checked, so no change to a spec can lock φ out."""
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
    header: Header
    metadata: Metadata
    stored: bytes | None = field(default=None, repr=False, compare=False)
    """The file that it was read from.

    A job's tasks derive from the bytes of its `init_from`, so no later release may rewrite them.
    """

    def to_bytes(self) -> bytes:
        if self.stored is not None:
            return self.stored
        header = {"header": self.header.model_dump(mode="json"), "spec_version": spec_version()}
        return tensor_file.encode(_KIND, self.phi, header | self.metadata.model_dump(mode="json"))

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
            document = upgraded_weights(document)
            header = Header.model_validate(document["header"])
            return cls(phi, header, Metadata.model_validate(document), content)
        except KeyError as error:
            raise WeightsError(f"lacks the field {error}") from None
        except ValidationError as error:
            name = ".".join(map(str, error.errors()[0]["loc"]))
            raise WeightsError(f"has a field that this stepsmith cannot read, {name}") from None
