"""What the shape rules of layers and operations share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from stepsmith.core.arrays import Shape
from stepsmith.errors import InputError

BATCH = 1_000_003
"""Stands for the number of examples. It is prime, so a reshape that mixes examples shows."""


class Dims(tuple[int, ...]):
    """The shape of a tensor, as opposed to a constant that is passed beside it."""


class Sized(NamedTuple):
    outputs: Sequence[int] | list[Shape]
    """A list where there are several."""
    trained: Sequence[Shape] = ()
    fixed: Sequence[Shape] = ()
    """Weights that no gradient changes. Keras lists them after the others."""
    inner_floats: int = 0
    """What one example needs beside the outputs."""

    @property
    def shapes(self) -> list[Any]:
        return self.outputs if isinstance(self.outputs, list) else [self.outputs]


ShapeRule = Callable[..., Sized]
"""Takes the settings, and then the arguments of the call, with `Dims` for each tensor."""


def shape_of(argument: Any) -> Shape:
    return argument if isinstance(argument, Dims) else np.shape(argument)


def floats_in(shape: Shape) -> int:
    return math.prod(shape[1:])


def shown(shape: Sequence[int | None]) -> str:
    return str(tuple(None if size == BATCH else size for size in shape))


def axes_of(axes: Any, shape: Shape) -> list[int]:
    return sorted(normalize_axis_tuple(range(len(shape)) if axes is None else axes, len(shape)))


def need_rank(shape: Shape, rank: int, or_more: bool = False) -> None:
    if len(shape) < rank or (len(shape) > rank and not or_more):
        raise InputError(f"needs an input with {rank} axes, and gets the shape {shown(shape)}")


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise mismatch(shapes) from None


def mismatch(shapes: Sequence[Shape]) -> InputError:
    return InputError(f"cannot combine the shapes {' and '.join(map(shown, shapes[:8]))}")


def joined(shapes: Sequence[Shape], axis: int) -> Shape:
    (axis,) = axes_of(axis, shapes[0])
    if len({(len(each), *each[:axis], *each[axis + 1 :]) for each in shapes}) > 1:
        raise mismatch(shapes)
    return (*shapes[0][:axis], sum(each[axis] for each in shapes), *shapes[0][axis + 1 :])


def without_data(shape: Shape) -> Any:
    """An array that takes no memory, on which NumPy works out the shape of a view."""
    return np.broadcast_to(np.int8(0), shape)


def reshaped(shape: Shape, wanted: Sequence[int]) -> Shape:
    known = math.prod(size for size in wanted if size != -1)
    result = tuple(math.prod(shape) // known if size == -1 else size for size in wanted)
    if math.prod(result) != math.prod(shape) or list(wanted).count(-1) > 1:
        raise InputError(f"cannot reshape {shown(shape)} to {shown(wanted)}")
    return result
