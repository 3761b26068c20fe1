"""The `outer` and `evaluation` sections."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator

from stepsmith.spec.base import Integer, Number, Schedule, Section, with_defaults
from stepsmith.spec.classic import SETTINGS

Steps = Annotated[Integer, Field(ge=0, le=10_000_000)]
STEP_COUNT: TypeAdapter[int] = TypeAdapter(Steps)
BaselineName = Literal[
    "adam",
    "adafactor",
    "muon",
    "untrained",
    "start",
    "adam_finetune",
    "adafactor_finetune",
    "no_inner_steps",
    "pooled",
    "pooled_finetune",
    "trees",
    "support_mean",
    "nearest_mean",
    "logistic",
]
FOR_BACKBONES = ("nearest_mean", "logistic")
FOR_TABLES = ("pooled", "pooled_finetune", "trees", "support_mean")
FROM_A_FRESH_NETWORK = ("adam", "adafactor", "muon")
FROM_THE_LEARNED_START = ("adam_finetune", "adafactor_finetune", "no_inner_steps")
UNTUNED = ("untrained", "start", "no_inner_steps")
LONG_HORIZON_FACTOR = 10


def _a_tenth_of_the_steps(given: dict[str, Any]) -> int:
    return max(1, int(given["steps"]) // 10)


class OuterSpec(Section):
    """The meta-training loop. One outer step is one update of φ."""

    optimizer: Literal["adam", "adafactor", "sgd", "muon"] = "adam"
    """The rule that updates φ."""
    settings: dict[str, Any] = Field({}, validate_default=True)
    """The optimizer's other arguments, such as `beta_1`."""
    learning_rate: Number | None = Field(0.003, gt=0)
    """The outer rate. `null` is Adafactor's relative step."""
    schedule: Schedule = "cosine"
    """How the rate changes over the steps. `linear` warms up, then falls to zero."""
    clip_norm: Number | None = Field(1.0, gt=0)
    """Upper bound on the meta-gradient's norm."""
    steps: Steps = 2000
    """Updates of φ. With 0, the job only evaluates the φ of `init_from`."""
    meta_batch: Integer = Field(1, ge=1, le=256)
    """Tasks whose meta-gradients are averaged in a step. They run at once."""
    checkpoint_every: Integer = Field(200, ge=1)
    """Steps between checkpoints. A new best φ and a stop make one too."""
    validate_every: Integer = Field(default_factory=_a_tenth_of_the_steps, ge=1)
    """Steps between validations. The last step validates too."""
    validation_tasks: Integer = Field(50, ge=1, le=10_000)
    """The same tasks every time."""

    @field_validator("settings")
    @classmethod
    def _fill_in_settings(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "optimizer" not in info.data:
            return given
        if info.data["optimizer"] == "adafactor":
            # Parts of φ start at zero, where steps scaled by the parameters would hardly move them.
            given = with_defaults(given, {"multiply_by_parameter_scale": False})
        return SETTINGS[info.data["optimizer"]].model_validate(given).model_dump()

    @field_validator("learning_rate")
    @classmethod
    def _only_adafactor_needs_no_rate(cls, rate: float | None, info: ValidationInfo) -> Any:
        if rate is None and info.data.get("optimizer") != "adafactor":
            raise ValueError("only adafactor can do without a rate")
        return rate


class EvaluationSpec(Section):
    """The comparison that ends a job."""

    tasks: Integer = Field(600, ge=2, le=100_000)
    """Test tasks, the same for φ and every baseline."""
    tuning_tasks: Integer = Field(20, ge=1, le=10_000)
    """Validation tasks on which a baseline tries each setting; the best few then get more."""
    baselines: list[BaselineName] = Field(
        ["adam", "adafactor", *FROM_THE_LEARNED_START], validate_default=True
    )
    """What φ is compared with. A job that trains on from `init_from` always has `start` too."""
    long_tasks: Integer = Field(0, ge=0, le=100_000)
    """`optimizer` tasks only: test tasks at ten times the horizon. 0 leaves them out."""

    @field_validator("long_tasks")
    @classmethod
    def _enough_for_an_interval(cls, tasks: int) -> int:
        if tasks == 1:
            raise ValueError("should be 0, or at least 2")
        return tasks

    @field_validator("baselines")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError("names a baseline twice")
        return names
