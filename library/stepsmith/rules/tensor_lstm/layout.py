"""How the rule sees a tensor: as a matrix with two sides that it treats alike, or as a vector."""

from typing import NamedTuple

from stepsmith.core.arrays import Shape
from stepsmith.rules.matrices import matrix_shape
from stepsmith.spec.tensor_lstm import Design

SIDES = ("left", "right")


class Layout(NamedTuple):
    shape: tuple[int, int]
    is_kernel: bool
    """It has two axes or more, so its step is sized by its weights. Others are vectors."""
    is_matrix: bool
    """It is a kernel, and neither side has a length of 1."""
    deflated: dict[str, int]
    """The sides that have a basis, and their lengths."""
    is_convolution: bool
    """It has four axes or more."""

    @property
    def weights(self) -> int:
        return self.shape[0] * self.shape[1]


def layout_of(design: Design, shape: Shape) -> Layout:
    sides = matrix_shape(shape)
    is_matrix = min(sides) > 1
    lengths = zip(SIDES, sides, strict=True)
    deflated = {side: n for side, n in lengths if is_matrix and n <= design.longest_side}
    return Layout(sides, len(shape) > 1, is_matrix, deflated, len(shape) > 3)
