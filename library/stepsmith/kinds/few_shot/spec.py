"""The `task` section of a few-shot job."""

from typing import Annotated, Literal

from pydantic import Field

from stepsmith.data.images.catalog import STANDARD
from stepsmith.data.images.viewing import LARGEST_SIDE
from stepsmith.spec.base import Count, Integer, Name, Number, Section, TaskSpec, or_alone

AUGMENTATIONS = ("shift", "distortion", "flip", "crop", "colour_jitter", "train_image_size")
"""The fields that change training images at random."""


class DatasetChoice(Section):
    dataset: Name
    """A built-in name, or an upload's id. `stepsmith.train` takes a path too."""
    split: str = Field(STANDARD, max_length=64)
    """Built-in datasets have others than `standard`."""
    rotations: bool = False
    """Whether each quarter turn of a class trains as a class of its own."""
    mirrors: bool = False
    """Whether the mirror image of a class does."""


class FewShotTaskSpec(DatasetChoice, TaskSpec):
    """Learn to classify new classes from a few examples of each."""

    kind: Literal["few_shot"]
    extra_datasets: list[Annotated[DatasetChoice, or_alone("dataset", DatasetChoice)]] = Field(
        [], max_length=15
    )
    """Training takes turns over `dataset` and these. Only `dataset` validates and tests."""
    ways: Count = Field(5, ge=2)
    """Classes in a validation or test episode."""
    shots: Count = 1
    """Support examples of each class."""
    queries: Count = 15
    """Query examples of each class, in a validation or test episode."""
    train_ways: Count = Field(5, ge=2)
    """Classes in a training episode."""
    train_queries: Count = 15
    """Query examples of each class, in a training episode."""
    image_size: Integer = Field(28, ge=4, le=LARGEST_SIDE)
    """The side of the images that the network sees."""
    shift: Number = Field(0.07, ge=0, le=0.5)
    """Training images move by up to this share of their side."""
    distortion: Number = Field(0.0, ge=0, le=0.5)
    """Training images are turned, sheared and stretched by up to this much."""
    flip: bool = False
    """Whether half of the training images are mirrored, and keep their class."""
    crop: Number = Field(0.0, ge=0, le=0.9)
    """Training images lose up to this share of their side, and what is left fills the frame."""
    colour_jitter: Number = Field(0.0, ge=0, le=0.9)
    """Training images change by up to this share in brightness, contrast and saturation."""
    train_image_size: Integer | None = Field(None, ge=4, le=LARGEST_SIDE)
    """A smaller side for training images, which is faster. It needs `model.global_pooling`."""
    class_loss: Number = Field(0.0, ge=0, le=100)
    """The weight of a second training loss, which tells all training classes apart at once."""
    max_images: Integer | None = Field(None, ge=100)
    """Larger datasets are sampled down to about this many images, of all parts together."""

    @property
    def choices(self) -> list[DatasetChoice]:
        return [self, *self.extra_datasets]
