"""The functions of `keras.ops` that are allowed, each with the rule that gives its shape."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic.alias_generators import to_pascal

from stepsmith.core.arrays import Shape
from stepsmith.data.models.limits import MAX_CALLS, check_limit
from stepsmith.data.models.settings import FUNCTIONS, Settings, words
from stepsmith.data.models.shapes import (
    ShapeRule,
    Sized,
    axes_of,
    broadcast,
    joined,
    mismatch,
    reshaped,
    shape_of,
    without_data,
)
from stepsmith.errors import InputError


def _elementwise(settings: Settings, *operands: Any) -> Sized:
    return Sized(broadcast(*map(shape_of, operands)))


def _reduced(settings: Settings, x: Shape) -> Sized:
    axes, kept = axes_of(settings.get("axis"), x), settings.get("keepdims")
    return Sized(tuple(1 if n in axes else x[n] for n in range(len(x)) if kept or n not in axes))


def _view(function: Callable[..., Any]) -> ShapeRule:
    def rule(settings: Settings, x: Shape) -> Sized:
        given = {name: tuple(v) if isinstance(v, list) else v for name, v in settings.items()}
        return Sized(function(without_data(x), **given).shape)

    return rule


def _get_item(settings: Settings, x: Shape, key: Any) -> Sized:
    parts = tuple(key) if isinstance(key, list) else (key,)
    if not all(part in (None, ...) or isinstance(part, int | slice) for part in parts):
        raise InputError("can index only with whole numbers and slices")
    return Sized(without_data(x)[parts].shape)


def _reshape(settings: Settings, x: Shape) -> Sized:
    return Sized(reshaped(x, settings["newshape"]))


def _concatenate(settings: Settings, operands: Sequence[Any]) -> Sized:
    return Sized(joined([shape_of(each) for each in operands], settings.get("axis", 0)))


def _stack(settings: Settings, operands: Sequence[Any]) -> Sized:
    axis = settings.get("axis", 0)
    shapes = [np.expand_dims(without_data(shape_of(each)), axis).shape for each in operands]
    return Sized(joined(shapes, axis))


def _split(settings: Settings, x: Shape) -> Sized:
    (axis,), cuts = axes_of(settings.get("axis", 0), x), settings["indices_or_sections"]
    check_limit(cuts if isinstance(cuts, int) else len(cuts), MAX_CALLS, "parts in a split")
    if isinstance(cuts, int):
        if x[axis] % cuts:
            raise InputError(f"cannot split {x[axis]} into {cuts} equal parts")
        cuts = range(x[axis] // cuts, x[axis], x[axis] // cuts)
    ends = pairwise([0, *cuts, x[axis]])
    return Sized([(*x[:axis], end - start, *x[axis + 1 :]) for start, end in ends])


def _tile(settings: Settings, x: Shape) -> Sized:
    repeats = np.atleast_1d(settings["repeats"]).tolist()
    repeats = [1] * (len(x) - len(repeats)) + repeats
    return Sized(tuple(map(math.prod, zip(x, repeats, strict=True))))


def _repeat(settings: Settings, x: Shape) -> Sized:
    (axis,), repeats = axes_of(settings["axis"], x), settings["repeats"]
    size = sum(repeats) if isinstance(repeats, list) and len(repeats) > 1 else None
    return Sized((*x[:axis], size or x[axis] * int(np.sum(repeats)), *x[axis + 1 :]))


def _one_hot(settings: Settings, x: Shape) -> Sized:
    (axis,) = axes_of(settings.get("axis", -1), (*x, 1))
    return Sized((*x[:axis], settings["num_classes"], *x[axis:]))


def _matmul(settings: Settings, first: Any, second: Any) -> Sized:
    a, b = shape_of(first), shape_of(second)
    if a[-1] != b[-min(len(b), 2)]:
        raise mismatch([a, b])
    return Sized((*broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:]))


def _einsum(settings: Settings, first: Any, second: Any) -> Sized:
    """Of two operands, since more would need intermediate results of unknown size."""
    *terms, result = settings["subscripts"].replace(" ", "").replace("->", ",").split(",")
    shapes, sizes, rest = [shape_of(first), shape_of(second)], dict[str, int](), []
    for term, shape in zip(terms, shapes, strict=True):
        before, dots, after = term.partition("...")
        end = len(shape) - len(after) if dots else len(before)
        rest.append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            if sizes.setdefault(letter, size) != size:
                raise mismatch(shapes)
    before, dots, after = result.partition("...")
    middle = broadcast(*rest) if dots else ()
    return Sized((*(sizes[each] for each in before), *middle, *(sizes[each] for each in after)))


_ELEMENTWISE = words(
    """add arctan2 cast clip cumsum divide equal floor_divide greater greater_equal less less_equal
    logical_and logical_not logical_or maximum minimum mod multiply normalize not_equal ones_like
    power subtract true_divide where zeros_like"""
)

OPERATIONS: dict[str, ShapeRule] = {
    "concatenate": _concatenate,
    "einsum": _einsum,
    "expand_dims": _view(np.expand_dims),
    "flip": _view(np.flip),
    "get_item": _get_item,
    "matmul": _matmul,
    "one_hot": _one_hot,
    "repeat": _repeat,
    "reshape": _reshape,
    "split": _split,
    "squeeze": _view(np.squeeze),
    "stack": _stack,
    "swapaxes": _view(np.swapaxes),
    "tile": _tile,
    "transpose": _view(np.transpose),
    **dict.fromkeys([*FUNCTIONS, *_ELEMENTWISE], _elementwise),
    **dict.fromkeys(words("all any logsumexp max mean min prod std sum var"), _reduced),
}

FUNCTION_OF_CLASS = {to_pascal(name): name for name in OPERATIONS} | {"Log1p": "log1p"}
"""A configuration names the private class that stands behind each function."""
OPERATION_MODULES = tuple(f"keras.src.ops.{name}" for name in ("numpy", "nn", "math", "core"))
