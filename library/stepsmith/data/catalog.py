"""What is known of the built-in datasets without loading them: enough to check a spec."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from stepsmith.data.preprocessing import Preprocessing

Part: TypeAlias = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class DatasetFacts:
    preprocessing: Preprocessing
    classes: dict[Part, int]
    """Classes that an episode can draw on, rotations included."""
    smallest_class: dict[Part, int]
    optimizer_examples: int
    """Training examples of an `optimizer` task."""


BUILT_IN = {
    "digits": DatasetFacts(
        Preprocessing(height=8, width=8, channels=1, array_max=16),
        classes={"train": 10, "validation": 10, "test": 10},
        smallest_class={"train": 105, "validation": 35, "test": 34},
        optimizer_examples=1085,
    ),
    "omniglot": DatasetFacts(
        Preprocessing(height=28, width=28, channels=1, invert=True),
        classes={"train": 4 * 1032, "validation": 4 * 172, "test": 4 * 419},
        smallest_class={"train": 20, "validation": 20, "test": 20},
        optimizer_examples=1200,
    ),
}
