"""The whole spec, and the defaults that depend on the task."""

import unicodedata
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from stepsmith.spec.base import Integer, Section, with_defaults
from stepsmith.spec.methods import MethodSpec
from stepsmith.spec.outer import EvaluationSpec, OuterSpec
from stepsmith.spec.tasks import ModelSpec, TaskSpec


def _section() -> Any:
    return Field({}, validate_default=True)


def _is_optimizer_task(info: ValidationInfo) -> bool:
    return "task" in info.data and info.data["task"].kind == "optimizer"


def _clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)


class JobSpec(Section):
    """A meta-training job. Only `task` is required."""

    name: str = Field("", max_length=200)
    seed: Integer = Field(0, ge=0, lt=2**32)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    task: TaskSpec
    model: ModelSpec = _section()
    method: MethodSpec = _section()
    outer: OuterSpec = _section()
    evaluation: EvaluationSpec = _section()

    @field_validator("name")
    @classmethod
    def _one_line_of_text(cls, name: str) -> str:
        if any(unicodedata.category(character) == "Cc" for character in name):
            raise ValueError("should not hold control characters")
        return name

    @field_validator("model", mode="before")
    @classmethod
    def _model_defaults(cls, given: Any, info: ValidationInfo) -> Any:
        if not _is_optimizer_task(info):
            return with_defaults(given, {"kind": "conv4"})
        model = with_defaults(given, {"kind": "mlp", "norm": "none", "head": "random"})
        if isinstance(model, dict) and model["kind"] == "mlp":
            return with_defaults(model, {"hidden_sizes": [32]})
        return model

    @field_validator("method", mode="before")
    @classmethod
    def _method_defaults(cls, given: Any, info: ValidationInfo) -> Any:
        if not _is_optimizer_task(info):
            return with_defaults(given, {"kind": "meta_lstm"})
        return with_defaults(
            given,
            {"kind": "coordinate_lstm", "inner_steps": 100, "batch_size": 128, "truncation": 20},
        )

    @field_validator("outer", mode="before")
    @classmethod
    def _outer_defaults(cls, given: Any, info: ValidationInfo) -> Any:
        if not _is_optimizer_task(info):
            return given
        return with_defaults(
            given,
            {"steps": 300, "learning_rate": 0.02, "checkpoint_every": 20, "validation_tasks": 8},
        )

    @field_validator("evaluation", mode="before")
    @classmethod
    def _evaluation_defaults(cls, given: Any, info: ValidationInfo) -> Any:
        """Size the evaluation by the training, so that it takes about a third of the job."""
        if "outer" not in info.data:
            return given
        steps = info.data["outer"].steps
        if _is_optimizer_task(info):
            sizes = {
                "tasks": _clamp(steps // 10, 5, 100),
                "tuning_tasks": _clamp(steps // 50, 2, 20),
            }
        else:
            sizes = {
                "tasks": _clamp(steps // 40, 10, 600),
                "tuning_tasks": _clamp(steps // 500, 4, 50),
            }
        return with_defaults(given, sizes)
