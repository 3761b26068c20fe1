"""The layers that are allowed, each with the rule that gives its outputs' and weights' shapes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from stepsmith.core.arrays import Shape
from stepsmith.data.models.limits import MAX_UNROLLED_STEPS, check_limit
from stepsmith.data.models.settings import ACTIVATION_LAYERS, Settings, words
from stepsmith.data.models.shapes import (
    BATCH,
    ShapeRule,
    Sized,
    axes_of,
    broadcast,
    floats_in,
    joined,
    mismatch,
    need_rank,
    reshaped,
    shape_of,
)
from stepsmith.errors import InputError


def _same(settings: Settings, x: Shape, **_: Any) -> Sized:
    return Sized(x)


def _with_bias(settings: Settings, *kernels: Shape, bias: Shape) -> list[Shape]:
    return [*kernels, bias] if settings.get("use_bias", True) else [*kernels]


def _dense(settings: Settings, x: Shape, **_: Any) -> Sized:
    need_rank(x, 2, or_more=True)
    units = settings["units"]
    return Sized((*x[:-1], units), _with_bias(settings, (x[-1], units), bias=(units,)))


def _embedding(settings: Settings, x: Shape, **_: Any) -> Sized:
    width = settings["output_dim"]
    return Sized((*x, width), [(settings["input_dim"], width)])


def _prelu(settings: Settings, x: Shape, **_: Any) -> Sized:
    shared = axes_of(settings.get("shared_axes") or [], x)
    return Sized(x, [tuple(1 if axis in shared else x[axis] for axis in range(1, len(x)))])


def _along(settings: Settings, x: Shape) -> Shape:
    axes = settings.get("axis", -1)
    return tuple(x[axis] for axis in axes_of([] if axes is None else axes, x))


def _norm(settings: Settings, x: Shape, *, statistics: int = 0, **_: Any) -> Sized:
    learned = bool(settings.get("scale", True)) + bool(settings.get("center", True))
    shape = _along(settings, x)
    return Sized(x, [shape] * learned, [shape] * statistics, floats_in(x))


def _rms_norm(settings: Settings, x: Shape, **_: Any) -> Sized:
    return Sized(x, [_along(settings, x)], inner_floats=floats_in(x))


def _normalization(settings: Settings, x: Shape, **_: Any) -> Sized:
    shape = _along(settings, x)
    if settings.get("mean") is None:
        return Sized(x, fixed=[shape, shape, ()])  # the mean, the variance and a count
    if broadcast(shape, shape_of(settings["mean"]), shape_of(settings["variance"])) != shape:
        raise mismatch([x, shape_of(settings["mean"])])
    return Sized(x)


def _rescaling(settings: Settings, x: Shape, **_: Any) -> Sized:
    if broadcast(x, shape_of(settings["scale"]), shape_of(settings.get("offset", 0))) != x:
        raise mismatch([x, shape_of(settings["scale"])])
    return Sized(x)


def _merged(settings: Settings, inputs: Sequence[Shape], **_: Any) -> Sized:
    # Keras gives an input of a lower rank its new axes after the examples' axis.
    return Sized((BATCH, *broadcast(*(each[1:] for each in inputs))))


def _concatenated(settings: Settings, inputs: Sequence[Shape], **_: Any) -> Sized:
    return Sized(joined(inputs, settings.get("axis", -1)))


def _dot(settings: Settings, inputs: Sequence[Shape], **_: Any) -> Sized:
    a, b = map(list, inputs)
    first, second = _each(settings["axes"], 2)
    if a.pop(first) != b.pop(second):
        raise mismatch(inputs)
    return Sized((BATCH, *(a[1:] + b[1:] or [1])))


def _flatten(settings: Settings, x: Shape, **_: Any) -> Sized:
    return Sized((BATCH, floats_in(x)))


def _reshape(settings: Settings, x: Shape, **_: Any) -> Sized:
    return Sized(reshaped(x, [BATCH, *settings["target_shape"]]))


def _permute(settings: Settings, x: Shape, **_: Any) -> Sized:
    need_rank(x, 1 + len(axes_of(settings["dims"], x)))
    return Sized((BATCH, *(x[axis] for axis in settings["dims"])))


def _repeat(settings: Settings, x: Shape, **_: Any) -> Sized:
    need_rank(x, 2)
    return Sized((BATCH, settings["n"], x[1]))


def _each(setting: Any, count: int) -> list[Any]:
    values = setting if isinstance(setting, list) else [setting] * count
    if len(values) != count:
        raise InputError(f"has {len(values)} sizes where {count} belong")
    return values


def _sides(rank: int, x: Shape) -> Shape:
    need_rank(x, rank + 2)
    return x[1:-1]


def _places(rank: int, settings: Settings, x: Shape, window: Any, stride: Any) -> list[int]:
    """Where a window fits, along each side."""
    is_padded = settings.get("padding", "valid") != "valid"
    sides = zip(_sides(rank, x), _spans(rank, settings, window), _each(stride, rank), strict=True)
    return [(side - (1 if is_padded else span)) // step + 1 for side, span, step in sides]


def _spans(rank: int, settings: Settings, window: Any) -> list[int]:
    gaps = _each(settings.get("dilation_rate", 1), rank)
    return [(size - 1) * gap + 1 for size, gap in zip(_each(window, rank), gaps, strict=True)]


def _convolved(rank: int, settings: Settings, x: Shape, filters: int, *kernels: Shape) -> Sized:
    places = _places(rank, settings, x, settings["kernel_size"], settings.get("strides", 1))
    padded = x[-1] * math.prod(
        side + span - 1
        for side, span in zip(x[1:-1], _spans(rank, settings, settings["kernel_size"]), strict=True)
    )
    between = math.prod(places) * kernels[-1][-2] if len(kernels) > 1 else 0
    weights = _with_bias(settings, *kernels, bias=(filters,))
    return Sized((BATCH, *places, filters), weights, inner_floats=padded + between)


def _conv(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    filters, groups = settings["filters"], settings.get("groups", 1)
    if groups < 1 or x[-1] % groups or filters % groups:
        raise InputError(f"cannot divide {x[-1]} channels and {filters} filters in {groups} groups")
    kernel = (*_each(settings["kernel_size"], rank), x[-1] // groups, filters)
    return _convolved(rank, settings, x, filters, kernel)


def _depthwise_kernel(rank: int, settings: Settings, x: Shape) -> Shape:
    return (*_each(settings["kernel_size"], rank), x[-1], settings.get("depth_multiplier", 1))


def _depthwise(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    kernel = _depthwise_kernel(rank, settings, x)
    return _convolved(rank, settings, x, math.prod(kernel[-2:]), kernel)


def _separable(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    kernel, filters = _depthwise_kernel(rank, settings, x), settings["filters"]
    pointwise = (*[1] * rank, math.prod(kernel[-2:]), filters)
    return _convolved(rank, settings, x, filters, kernel, pointwise)


def _transposed(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    filters, window = settings["filters"], settings["kernel_size"]
    is_padded = settings.get("padding", "valid") != "valid"

    def grown(side: int, span: int, step: int, extra: int | None) -> int:
        if extra is None:
            return side * step + (0 if is_padded else max(span - step, 0))
        return (side - 1) * step + (span % 2 if is_padded else span) + extra

    steps = _each(settings.get("strides", 1), rank)
    extras = _each(settings.get("output_padding"), rank)
    sides = map(grown, _sides(rank, x), _spans(rank, settings, window), steps, extras)
    weights = _with_bias(settings, (*_each(window, rank), filters, x[-1]), bias=(filters,))
    return Sized((BATCH, *sides, filters), weights)


def _pool(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    window = settings["pool_size"]
    places = _places(rank, settings, x, window, settings.get("strides") or window)
    return Sized((BATCH, *places, x[-1]))


def _global_pool(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    need_rank(x, rank + 2)
    return Sized((BATCH, *[1] * (rank if settings.get("keepdims") else 0), x[-1]))


def _with_margins(name: str, sign: int, rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    margins = _each([settings[name]] if rank == 1 else settings[name], rank)
    sides = zip(_sides(rank, x), margins, strict=True)
    return Sized((BATCH, *(side + sign * sum(_each(ends, 2)) for side, ends in sides), x[-1]))


def _upsampled(rank: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    sides = zip(_sides(rank, x), _each(settings["size"], rank), strict=True)
    return Sized((BATCH, *(side * times for side, times in sides), x[-1]))


def _recurrent(gates: int, states: int, settings: Settings, x: Shape, **_: Any) -> Sized:
    need_rank(x, 3)
    units, steps = settings["units"], x[1]
    if settings.get("unroll"):
        check_limit(steps, MAX_UNROLLED_STEPS, "unrolled steps in a layer")
    width = gates * units
    bias = (2, width) if gates == 3 and settings.get("reset_after", True) else (width,)
    output: Shape = (BATCH, steps, units) if settings.get("return_sequences") else (BATCH, units)
    return Sized(
        [output, *[(BATCH, units)] * states] if settings.get("return_state") else output,
        _with_bias(settings, (x[-1], width), (units, width), bias=bias),
        inner_floats=3 * steps * width,
    )


def _inner(settings: Settings, name: str, x: Shape) -> Sized:
    layer = settings[name]
    sized = LAYERS[layer.name](layer.settings, x)
    if layer.settings.get("trainable", True):
        return sized
    return sized._replace(trained=(), fixed=[*sized.trained, *sized.fixed])


def _bidirectional(settings: Settings, x: Shape, **_: Any) -> Sized:
    forward = _inner(settings, "layer", x)
    backward = _inner(settings, "backward_layer", x)
    if bool(forward.trained) != bool(backward.trained):
        raise InputError("should have both of its directions frozen, or neither")
    ends = [forward.shapes[0], backward.shapes[0]]
    output = joined(ends, -1) if settings.get("merge_mode", "concat") == "concat" else ends[0]
    states = forward.shapes[1:] + backward.shapes[1:]
    return Sized(
        [output, *states] if states else output,
        [*forward.trained, *backward.trained],
        [*forward.fixed, *backward.fixed],
        forward.inner_floats + backward.inner_floats,
    )


def _time_distributed(settings: Settings, x: Shape, **_: Any) -> Sized:
    need_rank(x, 3, or_more=True)
    check_limit(x[1], MAX_UNROLLED_STEPS, "unrolled steps in a layer")
    step = _inner(settings, "layer", (BATCH, *x[2:]))
    (output,) = step.shapes
    return step._replace(outputs=(*x[:2], *output[1:]), inner_floats=x[1] * step.inner_floats)


def _multi_head(
    settings: Settings, query: Shape, value: Shape, key: Shape | None = None, **options: Any
) -> Sized:
    key, heads, width = key or value, settings["num_heads"], settings["key_dim"]
    for each in (query, value, key):
        need_rank(each, 3)
    if key[1] != value[1]:
        raise mismatch([key, value])
    value_width = settings.get("value_dim") or width
    output = settings.get("output_shape") or query[-1]
    output = tuple(output) if isinstance(output, list) else (output,)
    weights = []
    for source, size in ((query, width), (key, width), (value, value_width)):
        weights += _with_bias(settings, (source[-1], heads, size), bias=(heads, size))
    weights += _with_bias(settings, (heads, value_width, *output), bias=output)
    scores = (BATCH, heads, query[1], key[1])
    projected = heads * (query[1] + key[1]) * (width + value_width)
    return Sized(
        _with_scores((*query[:2], *output), scores, options),
        weights,
        inner_floats=projected + 3 * floats_in(scores),
    )


def _attention(is_additive: bool, settings: Settings, inputs: list[Shape], **options: Any) -> Sized:
    query, value, key = [*inputs, inputs[1]][:3]
    for each in inputs:
        need_rank(each, 3)
    if key[1:] != (value[1], query[2]):
        raise mismatch(inputs)
    scale: Shape = query[2:] if is_additive else ()
    weights = [scale] if settings.get("use_scale", is_additive) else []
    if settings.get("score_mode") == "concat":
        weights, is_additive = [*weights, ()], True
    scores = (BATCH, query[1], key[1])
    return Sized(
        _with_scores((*query[:2], value[2]), scores, options),
        weights,
        inner_floats=3 * floats_in(scores) * (query[2] if is_additive else 1),
    )


def _with_scores(output: Shape, scores: Shape, options: Settings) -> Shape | list[Shape]:
    return [output, scores] if options.get("return_attention_scores") else output


_BY_RANK: dict[str, tuple[ShapeRule, int]] = {
    "Conv{}D": (_conv, 3),
    "Conv{}DTranspose": (_transposed, 3),
    "DepthwiseConv{}D": (_depthwise, 2),
    "SeparableConv{}D": (_separable, 2),
    "MaxPooling{}D": (_pool, 3),
    "AveragePooling{}D": (_pool, 3),
    "GlobalMaxPooling{}D": (_global_pool, 3),
    "GlobalAveragePooling{}D": (_global_pool, 3),
    "ZeroPadding{}D": (partial(_with_margins, "padding", 1), 3),
    "Cropping{}D": (partial(_with_margins, "cropping", -1), 3),
    "UpSampling{}D": (_upsampled, 3),
}
_KEEPING_THE_SHAPE = words(
    """Activation ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise Identity
    Masking SpatialDropout1D SpatialDropout2D SpatialDropout3D UnitNormalization"""
)

LAYERS: dict[str, ShapeRule] = {
    "Dense": _dense,
    "Embedding": _embedding,
    "PReLU": _prelu,
    "BatchNormalization": partial(_norm, statistics=2),
    "GroupNormalization": _norm,
    "LayerNormalization": _norm,
    "RMSNormalization": _rms_norm,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "Concatenate": _concatenated,
    "Dot": _dot,
    "Flatten": _flatten,
    "Permute": _permute,
    "RepeatVector": _repeat,
    "Reshape": _reshape,
    "SimpleRNN": partial(_recurrent, 1, 1),
    "GRU": partial(_recurrent, 3, 1),
    "LSTM": partial(_recurrent, 4, 2),
    "Bidirectional": _bidirectional,
    "TimeDistributed": _time_distributed,
    "MultiHeadAttention": _multi_head,
    "Attention": partial(_attention, False),
    "AdditiveAttention": partial(_attention, True),
    **dict.fromkeys([*_KEEPING_THE_SHAPE, *ACTIVATION_LAYERS], _same),
    **dict.fromkeys(words("Add Average Maximum Minimum Multiply Subtract"), _merged),
    **{
        name.format(rank): partial(rule, rank)
        for name, (rule, highest) in _BY_RANK.items()
        for rank in range(1, highest + 1)
    },
}
