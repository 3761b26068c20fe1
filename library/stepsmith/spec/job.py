"""The whole spec. `jobs.schema` narrows its task and method to the kinds that there are."""

import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, SerializeAsAny

from stepsmith.spec.base import Integer, Name, Section, TaskSpec
from stepsmith.spec.estimators import EstimatorSpec
from stepsmith.spec.methods import MethodSpec
from stepsmith.spec.models import ModelSpec, NetworkSpec
from stepsmith.spec.outer import EvaluationSpec, OuterSpec


def _one_line_of_text(name: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError("should not hold control characters")
    return name


EXAMPLE_JOB: dict[str, Any] = {
    "task": {"kind": "few_shot", "dataset": "digits"},
    "outer": {"steps": 200},
}
"""For the API's reference, which would otherwise make up a body from every field's type."""

Title = Annotated[str, Field(max_length=200), AfterValidator(_one_line_of_text)]


def _section() -> Any:
    return Field({}, validate_default=True)


class JobSpec(Section):
    """A meta-training job. Only `task` is required."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_JOB]})

    name: Title = ""
    """One line, for people to read."""
    seed: Integer = Field(0, ge=0, lt=2**32)
    """Decides φ's start and every task."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where it trains. `auto` takes a GPU if one is free."""
    workers: Integer = Field(1, ge=1, le=256)
    """The most workers that it may use at once. Locally, the most GPUs."""
    priority: Integer = Field(0, ge=-100, le=100)
    """A higher one starts first, and a running job with a lower one gives way to it."""
    init_from: Name | None = None
    """The job whose φ this one starts from, or `pretrained`. Locally, a weights file."""
    task: SerializeAsAny[TaskSpec]
    model: ModelSpec | None = None
    """The network of a task that learns a start."""
    method: SerializeAsAny[MethodSpec] = _section()
    estimator: EstimatorSpec = _section()
    outer: OuterSpec = _section()
    evaluation: EvaluationSpec = _section()

    @property
    def baselines(self) -> list[str]:
        """Those of `evaluation`, and the φ that training went on from."""
        start = ["start"] if self.init_from and self.outer.steps else []
        return list(dict.fromkeys([*self.evaluation.baselines, *start]))

    @property
    def network(self) -> NetworkSpec:
        """`model`, where the task is known to have a built-in one."""
        assert isinstance(self.model, NetworkSpec)
        return self.model
