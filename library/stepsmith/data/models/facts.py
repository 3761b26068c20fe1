"""What is known of a model without building it. Shapes are of one example."""

import math

from pydantic import BaseModel, ConfigDict


class ModelInput(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    shape: tuple[int, ...]
    dtype: str


class ModelFacts(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    inputs: list[ModelInput]
    """In the order in which the built model takes them."""
    output_shape: tuple[int, ...]
    output_activation: str
    """The function that the model ends with, such as `softmax`, or else `linear`."""
    parameters: int
    trainable_parameters: int
    floats_per_example: int
    """What all the layers together compute for one example, in one forward pass."""

    @property
    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        return {each.name: each.shape for each in self.inputs}

    def can_classify(self, classes: int) -> bool:
        outputs = math.prod(self.output_shape)
        is_binary = (classes, outputs) == (2, 1) and self.output_activation != "softmax"
        return is_binary or outputs == classes > 1


class ModelOutline(BaseModel):
    """What a list of models shows. The sizes are None while the input's shape is open."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    layers: int
    """Uses of layers and operations."""
    has_weights: bool
    inputs: list[ModelInput] | None = None
    output_shape: tuple[int, ...] | None = None
    parameters: int | None = None
    trainable_parameters: int | None = None
    floats_per_example: int | None = None
