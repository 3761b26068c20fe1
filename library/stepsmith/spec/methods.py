"""The `method` section: the inner update rule, and how it is unrolled."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from stepsmith.spec.base import Integer, Number, Schedule, Section
from stepsmith.spec.classic import AdafactorSettings, AdamSettings, SgdSettings


class _Method(Section):
    task_kinds: ClassVar[tuple[str, ...]] = ("few_shot", "optimizer")

    inner_steps: Integer = Field(5, ge=1, le=10_000)
    """Steps that the rule takes on each task."""
    batch_size: Integer | None = Field(None, ge=1)
    """Examples in an inner step. `null` is all of them."""
    truncation: Integer | None = Field(None, ge=1)
    """`optimizer` tasks only: inner steps that the meta-gradient flows through. `null` is all."""
    second_order: bool = False
    """Whether the meta-gradient also flows through the loss and gradient that the rule reads."""


class MetaLstmSpec(_Method):
    """The LSTM meta-learner of Ravi and Larochelle (2017)."""

    task_kinds = ("few_shot",)

    kind: Literal["meta_lstm"]
    hidden_size: Integer = Field(4, ge=0, le=128)
    """Units of the LSTM that reads loss and gradient. With 0, the gates read them directly."""
    candidate: Literal["gradient", "learned"] = "gradient"
    gate_bias: Literal["per_tensor", "shared"] = "per_tensor"
    forget_bias: Number = Field(5.0, ge=-20, le=20)
    """Where the forget gate's bias starts."""
    input_bias: Number = Field(-1.0, ge=-20, le=20)
    """Where the input gate's bias starts; its sigmoid is the first learning rate."""
    gradient_scale: Number = Field(1.0, gt=0)
    """Multiplies the gradient before the rule reads it."""


class CoordinateLstmSpec(_Method):
    """The coordinate-wise LSTM optimizer of Andrychowicz et al. (2016)."""

    task_kinds = ("optimizer",)

    kind: Literal["coordinate_lstm"]
    hidden_size: Integer = Field(20, ge=1, le=128)
    layers: Integer = Field(2, ge=1, le=4)
    output_scale: Number = Field(0.01, gt=0)


class _LearnedRate(_Method):
    schedule: Schedule = "constant"
    """How the rate changes over the inner steps."""


class SgdSpec(_LearnedRate, SgdSettings):
    """Gradient descent with a learned rate."""

    kind: Literal["sgd"]
    learning_rate: Number = Field(0.1, gt=0)
    """Where the learned rate starts."""


class AdamSpec(_LearnedRate, AdamSettings):
    """Adam with a learned rate."""

    kind: Literal["adam"]
    learning_rate: Number = Field(0.01, gt=0)
    """Where the learned rate starts."""


class AdafactorSpec(_LearnedRate, AdafactorSettings):
    """Adafactor with a learned rate."""

    kind: Literal["adafactor"]
    learning_rate: Number | None = Field(0.1, gt=0)
    """Where the learned rate starts. `null` learns a multiple of the relative step."""


MethodSpec = Annotated[
    MetaLstmSpec | CoordinateLstmSpec | SgdSpec | AdamSpec | AdafactorSpec,
    Field(discriminator="kind"),
]
