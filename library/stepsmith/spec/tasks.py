"""The `task` and `model` sections."""

from typing import Annotated, Literal

from pydantic import Field

from stepsmith.spec.base import Integer, Section

DatasetName = Annotated[str, Field(max_length=64)]
Norm = Literal["layer", "batch", "conditional_layer", "none"]


class FewShotTaskSpec(Section):
    """Learn to classify new classes from a few examples of each."""

    kind: Literal["few_shot"]
    dataset: DatasetName
    ways: Integer = Field(5, ge=2)
    """Classes in an episode."""
    shots: Integer = Field(1, ge=1)
    """Support examples of each class."""
    queries: Integer = Field(15, ge=1)
    """Query examples of each class."""


class OptimizerTaskSpec(Section):
    """Learn to train a fresh classifier quickly."""

    kind: Literal["optimizer"]
    datasets: list[DatasetName] = Field(["digits"], min_length=1, max_length=16)
    """Tasks take turns over these."""


class _Network(Section):
    norm: Norm = "batch"
    head: Literal["zero", "random"] = "zero"
    """How the output layer starts. In a few-shot φ, a `random` head is then meta-learned."""


class Conv4Spec(_Network):
    """Four blocks, each a 3×3 convolution with normalisation, 2×2 pooling and ReLU."""

    kind: Literal["conv4"]
    filters: Integer = Field(32, ge=1, le=256)


class MlpSpec(_Network):
    """Dense layers, each with normalisation and ReLU."""

    kind: Literal["mlp"]
    hidden_sizes: list[Annotated[Integer, Field(ge=1, le=2048)]] = Field(
        [64, 64], min_length=1, max_length=8
    )


TaskSpec = Annotated[FewShotTaskSpec | OptimizerTaskSpec, Field(discriminator="kind")]
ModelSpec = Annotated[Conv4Spec | MlpSpec, Field(discriminator="kind")]
