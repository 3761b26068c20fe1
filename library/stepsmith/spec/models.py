"""The `model` section, and the sizes that follow from it."""

import math
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Discriminator, Field, Tag

from stepsmith.core.arrays import Shape
from stepsmith.spec.backbones import BACKBONES, BackboneName
from stepsmith.spec.base import Integer, Name, Section

Norm = Literal["layer", "batch", "conditional_layer", "none"]
Head = Literal["class_means", "cosine", "zero", "random"]
FROM_CLASS_MEANS = ("class_means", "cosine")
Adapt = Literal["head", "last_block", "all"]
Filters = Annotated[Integer, Field(ge=1, le=256)]


class Block(NamedTuple):
    kernel: Shape
    places: int
    """Where the kernel is applied."""
    outputs: int
    """Numbers that an image has become, after pooling."""


class _Network(Section):
    norm: Norm = "layer"
    """The normalisation in each block."""
    head: Head = "class_means"
    """How the output layer starts. `cosine` is `class_means` by angle; `random` is meta-learned."""


class Conv4Spec(_Network):
    """Four blocks, each a 3×3 convolution with normalisation, 2×2 pooling and ReLU."""

    kind: Literal["conv4"]
    filters: Annotated[
        Annotated[Filters, Tag("<all>")]
        | Annotated[list[Filters], Field(min_length=4, max_length=4), Tag("<each>")],
        Discriminator(lambda given: "<each>" if isinstance(given, list) else "<all>"),
    ] = Field([16, 32, 64, 64])
    """One number for all blocks, or one for each."""
    pooling: Literal["ceil", "floor"] = "ceil"
    """`floor` drops the last row and column of an odd side, as the published network does."""
    global_pooling: bool = False
    """Whether the head reads each of the last filters' mean over the image, and not every place."""
    running_statistics: bool = False
    """Whether frozen blocks keep `batch` statistics from training, and ignore the support set's."""

    def blocks(self, image_shape: Shape) -> list[Block]:
        height, width, channels = image_shape
        halved = math.ceil if self.pooling == "ceil" else math.floor
        blocks = []
        for filters in self.filters if isinstance(self.filters, list) else [self.filters] * 4:
            places = height * width
            if min(height, width) >= 2:
                height, width = halved(height / 2), halved(width / 2)
            blocks.append(Block((3, 3, channels, filters), places, height * width * filters))
            channels = filters
        if self.global_pooling:
            blocks[-1] = blocks[-1]._replace(outputs=channels)
        return blocks


class MlpSpec(_Network):
    """Dense layers, each with normalisation and ReLU."""

    kind: Literal["mlp"]
    hidden_sizes: list[Annotated[Integer, Field(ge=1, le=2048)]] = Field(
        [64, 64], min_length=1, max_length=8
    )
    """Units in each layer."""

    def blocks(self, image_shape: Shape) -> list[Block]:
        sizes = [math.prod(image_shape), *self.hidden_sizes]
        return [Block(kernel, 1, kernel[1]) for kernel in pairwise(sizes)]


class BackboneSpec(Section):
    """A frozen, pretrained network with a small learned adapter, for a `few_shot` task."""

    norm: ClassVar[Norm] = "none"

    kind: Literal["backbone"]
    name: BackboneName = "dinov2-small"
    """Its weights are downloaded once."""
    rank: Integer = Field(128, ge=1, le=512)
    """How many directions of the features the adapter can shrink or stretch."""
    head: Head = "cosine"
    """How the output layer starts, as for `conv4`."""

    def blocks(self, image_shape: Shape) -> list[Block]:
        features = math.prod(BACKBONES[self.name].feature_shape)
        return [Block((features, self.rank), 1, features)]


class KerasSpec(Section):
    """Your own Keras model, for a `table` or an `optimizer` task."""

    kind: Literal["keras"]
    id: Name
    """What uploading the model returned. Locally, the path of a `.keras` file."""


def frozen_blocks(adapt: Adapt, blocks: int) -> int:
    return {"head": blocks, "last_block": blocks - 1, "all": 0}[adapt]


NetworkSpec = Conv4Spec | MlpSpec | BackboneSpec
ModelSpec = Annotated[NetworkSpec | KerasSpec, Field(discriminator="kind")]
