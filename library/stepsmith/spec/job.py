"""The whole spec. Defaults that depend on the task or the data are in `defaults`."""

import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from stepsmith.spec.base import Integer, Section
from stepsmith.spec.methods import MethodSpec
from stepsmith.spec.models import ModelSpec
from stepsmith.spec.outer import EvaluationSpec, OuterSpec
from stepsmith.spec.tasks import Name, TaskSpec


def _one_line_of_text(name: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError("should not hold control characters")
    return name


Title = Annotated[str, Field(max_length=200), AfterValidator(_one_line_of_text)]


def _section() -> Any:
    return Field({}, validate_default=True)


class JobSpec(Section):
    """A meta-training job. Only `task` is required."""

    name: Title = ""
    seed: Integer = Field(0, ge=0, lt=2**32)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    init_from: Name | None = None
    """The job whose φ this one starts from. `stepsmith.train` takes a weights file."""
    task: TaskSpec
    model: ModelSpec = _section()
    method: MethodSpec = _section()
    outer: OuterSpec = _section()
    evaluation: EvaluationSpec = _section()
