"""The `method` section: the inner update rule, and how it is unrolled."""

from typing import ClassVar, Literal

from pydantic import Field

from stepsmith.spec.base import Integer, Number, Schedule, Section
from stepsmith.spec.classic import AdafactorSettings, AdamSettings, SgdSettings
from stepsmith.spec.models import Adapt
from stepsmith.spec.tensor_lstm import Design

MAX_INNER_STEPS = 100_000


Role = Literal["adapts", "takes_class_means", "optimizes"]
"""What a rule can do for a task: adapt a learned start, keep it as it is, or train any network."""


class MethodSpec(Section):
    """Each rule has a `method` section of its own, which derives from this."""

    roles: ClassVar[frozenset[Role]] = frozenset({"adapts", "optimizes"})
    succeeded_by: ClassVar[str | None] = None
    """Set for a retired rule, which is kept only for what was stored with it."""

    kind: str
    inner_steps: Integer = Field(5, ge=1, le=MAX_INNER_STEPS)
    """Steps that the rule takes on each task. For `optimizer`, the longest `task.horizon`."""
    adapt: Adapt = "all"
    """The layers that the inner steps change. The others keep their learned start."""
    batch_size: Integer | None = Field(None, ge=1)
    """Examples in an inner step. `null` is all; `optimizer` has `task.batch_size`."""
    second_order: bool = False
    """Whether the meta-gradient also flows through the loss and gradient that the rule reads."""


class MetaLstmSpec(MethodSpec):
    """The LSTM meta-learner of Ravi and Larochelle (2017)."""

    roles = frozenset({"adapts"})

    kind: Literal["meta_lstm"]
    hidden_size: Integer = Field(4, ge=0, le=128)
    """Units of the LSTM that reads loss and gradient. With 0, the gates read them directly."""
    candidate: Literal["gradient", "learned"] = "gradient"
    """What enters the cell: minus the gradient, or a learned function of it."""
    gate_bias: Literal["per_tensor", "per_step", "shared"] = "per_tensor"
    """Whether each tensor has gate biases of its own. With `per_step`, it has them at each step."""
    step_bias_scale: Number = Field(1.0, gt=0, le=1000)
    """Multiplies the biases of `per_step`, which so learn this many times as fast as the rest."""
    second_order_gates: bool = True
    """With `false`, `second_order` covers the candidate alone, and not what the gates read."""
    forget_bias: Number = Field(5.0, ge=-20, le=20)
    """Where the forget gate's bias starts."""
    input_bias: Number = Field(-1.0, ge=-20, le=20)
    """Where the input gate's bias starts; its sigmoid is the first learning rate."""
    gradient_scale: Number = Field(1.0, gt=0)
    """Multiplies the gradient before the rule reads it."""
    max_gradient_norm: Number | None = Field(None, gt=0)
    """A longer gradient is cut to this length, so that an unusual task cannot blow the steps up."""


class MamlSpec(MethodSpec):
    """Model-agnostic meta-learning (Finn et al., 2017): only the start is learned."""

    roles = frozenset({"adapts"})

    kind: Literal["maml"]
    second_order: bool = True
    """`false` is the first-order form."""
    learning_rate: Number = Field(0.1, gt=0)
    """The fixed inner rate."""


class MetaSgdSpec(MethodSpec):
    """Meta-SGD (Li et al., 2017): the start, and a rate for each coordinate."""

    roles = frozenset({"adapts"})

    kind: Literal["meta_sgd"]
    second_order: bool = True
    """`false` is the first-order form."""
    learning_rate: Number = Field(0.1, gt=0)
    """Where the learned rates start."""


class PrototypesSpec(MethodSpec):
    """Prototypical networks (Snell et al., 2017): the class-mean head, and no inner steps."""

    roles = frozenset({"takes_class_means"})

    kind: Literal["prototypes"]
    inner_steps: Literal[0] = 0
    adapt: Literal["head"] = "head"
    batch_size: None = None
    second_order: Literal[False] = False


class CoordinateLstmSpec(MethodSpec):
    """The coordinate-wise LSTM optimizer of Andrychowicz et al. (2016)."""

    roles = frozenset({"optimizes"})

    kind: Literal["coordinate_lstm"]
    hidden_size: Integer = Field(20, ge=1, le=128)
    """Units in each layer of the LSTM."""
    layers: Integer = Field(2, ge=1, le=4)
    """Layers of the LSTM."""
    output_scale: Number = Field(0.01, gt=0)
    """Multiplies the LSTM's output."""


class TensorLstmSpec(MethodSpec):
    """Adam between two deflations, with each tensor's size, momentum and decay set by an LSTM."""

    roles = frozenset({"optimizes"})

    kind: Literal["tensor_lstm"]
    hidden_size: Integer = Field(4, ge=1, le=128)
    """Units of the LSTM."""
    design: Design = Field({}, validate_default=True)
    """The rule's constants."""


class TensorLstmV1Spec(MethodSpec):
    """What 0.1.0 called `tensor_lstm`. Only a job that goes on from such a φ can use it."""

    roles = frozenset({"optimizes"})
    succeeded_by = "tensor_lstm"

    kind: Literal["tensor_lstm_v1"]
    hidden_size: Integer = Field(8, ge=1, le=128)
    """Units of the LSTM."""


class _LearnedRate(MethodSpec):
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


def has_same_phi(a: MethodSpec, b: MethodSpec) -> bool:
    """Whether the two are one rule, however differently it is unrolled."""
    unrolling = {"inner_steps", "batch_size", "second_order"}
    return a.model_dump(exclude=unrolling) == b.model_dump(exclude=unrolling)
