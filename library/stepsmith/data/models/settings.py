"""The settings that a layer may have, and the activations and other parts that they may name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from stepsmith.data.models.limits import MAX_CALLS, MAX_PARAMETERS, MAX_RANK
from stepsmith.errors import InputError

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Part:
    """`keras.<namespace>.<name>`: a class that takes these settings, or a function if None."""

    namespace: str
    name: str
    settings: Settings | None = None


def words(text: str) -> list[str]:
    return text.split()


ACTIVATIONS = words(
    """celu elu exponential gelu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu
    linear log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus
    softsign sparse_plus sparse_sigmoid sparsemax squareplus swish tanh tanh_shrink"""
)
FUNCTIONS = words(
    """abs absolute arccos arccosh arcsin arcsinh arctan arctanh ceil celu cos cosh elu erf exp
    expm1 floor gelu hard_sigmoid hard_silu hard_tanh leaky_relu log log10 log1p log2 log_sigmoid
    log_softmax negative reciprocal relu relu6 round rsqrt selu sigmoid sign silu sin sinh softmax
    softplus softsign sqrt square stop_gradient tan tanh"""
)
"""Of `keras.ops`. Each keeps the shape of its one argument, so it can serve as an activation."""
ACTIVATION_LAYERS = words("ELU LeakyReLU ReLU Softmax")
PARTS = {
    "initializer": words(
        """Constant GlorotNormal GlorotUniform HeNormal HeUniform Identity LecunNormal LecunUniform
        Ones Orthogonal RandomNormal RandomUniform TruncatedNormal VarianceScaling Zeros"""
    ),
    "regularizer": words("L1 L1L2 L2 OrthogonalRegularizer"),
    "constraint": words("MaxNorm MinMaxNorm NonNeg UnitNorm"),
}

_Size = Annotated[int, Field(ge=1, le=MAX_PARAMETERS)]
_Margin = Annotated[int, Field(ge=0, le=MAX_PARAMETERS)]
_Axis = Annotated[int, Field(ge=-MAX_RANK, le=MAX_RANK)]
_Sizes = _Size | Annotated[list[_Size], Field(max_length=MAX_CALLS)]
_Axes = _Axis | Annotated[list[_Axis], Field(max_length=MAX_RANK)]
_Margins = _Margin | list[_Margin | list[_Margin]]
DataType = Literal["float32", "float64", "int32", "int64", "uint8", "bool"]

_TYPES: dict[str, Any] = {
    "units filters input_dim output_dim depth_multiplier n num_heads key_dim num_classes": _Size,
    "value_dim sliding_window": _Size | None,
    "kernel_size pool_size dilation_rate size repeats": _Sizes,
    "strides output_shape indices_or_sections": _Sizes | None,
    "output_padding": _Margin | list[_Margin] | None,
    "groups": Annotated[int, Field(ge=-1)],
    "target_shape newshape": Annotated[list[Annotated[int, Field(ge=-1)]], Field(max_length=8)],
    "batch_shape noise_shape": Annotated[list[_Size | None], Field(max_length=MAX_RANK)] | None,
    "axis axes dims shared_axes attention_axes input_axes output_axes": _Axes | None,
    "axis1 axis2 decimals order": _Axis,
    "padding": Literal["valid", "same", "causal"] | _Margins,
    "cropping": _Margins,
    "seed": Annotated[int, Field(ge=0, lt=2**32)] | None,
    "rate dropout recurrent_dropout momentum renorm_momentum": Annotated[float, Field(ge=0, le=1)],
    """alpha epsilon factor gain l1 l2 lower mask_value max_value maxval min_value minval
    negative_slope stddev threshold x_max x_min""": float | None,
    """approximate center go_backwards invert keepdims mask_zero normalize reset_after
    return_sequences return_state trainable unit_forget_bias unroll use_bias use_scale
    zero_output_for_mask""": bool,
    "data_format": Literal["channels_last"] | None,
    "use_cudnn": Literal["auto", False],
    "merge_mode": Literal["concat", "sum", "mul", "ave"],
    "score_mode": Literal["dot", "concat"],
    "interpolation": Literal["nearest", "bilinear", "bicubic"],
    "mode": Literal["fan_in", "fan_out", "fan_avg", "rows", "columns"],
    "distribution": Literal["truncated_normal", "untruncated_normal", "normal", "uniform"],
    "subscripts": Annotated[str, Field(pattern=r"^[a-zA-Z., ]{1,40}->[a-zA-Z. ]{1,12}$")],
    "dtype": DataType | None,
}
_ADAPTERS = {
    name: TypeAdapter(kind, config=ConfigDict(strict=True, defer_build=True))
    for names, kind in _TYPES.items()
    for name in words(names)
}
_NUMBERS = words("mean offset scale value variance")
"""Each is a number or an array of them."""
_SWITCHED_OFF = words(
    """flash_attention optional ragged renorm rms_scaling sparse stateful synchronized use_gate"""
)


def quoted(value: object) -> str:
    return repr(value)[:80]


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what an error is about. One from taking a malformed value apart is a refusal too."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None
    except KeyError as error:
        raise InputError(f"{subject}: {quoted(error.args[0])} is missing") from None
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{subject}: is not valid ({str(error)[:200]})") from None


def class_of(described: Any, modules: tuple[str, ...], allowed: Any, what: str) -> str:
    """The name in a description of Keras's. Its module is only compared, and never imported."""
    name, module = described["class_name"], described.get("module")
    if module not in modules:
        raise InputError(
            f"{quoted(name)} of the module {quoted(module)} is not allowed, "
            f"as it is not one of Keras's own {what}s"
        )
    if name not in allowed:
        raise InputError(f"the {what} {quoted(name)} is not allowed")
    if (registered := described.get("registered_name")) not in (None, name):
        raise InputError(f"the custom object {quoted(registered)} is not allowed")
    return str(name)


def checked_settings(given: Settings) -> dict[str, Any]:
    settings = {}
    for name, value in given.items():
        is_known = name in _ADAPTERS or name in _NUMBERS
        # Keras writes null for each feature that is not in use, and later releases add more.
        is_unused = (value is None and not is_known) or (value is False and name in _SWITCHED_OFF)
        if name != "name" and not is_unused:
            with about(name[:80]):
                settings[name] = _checked(name, value)
    return settings


def constant(given: Any) -> Any:
    """A number, or an array of numbers."""
    if isinstance(given, dict):
        if (name := given["class_name"]) not in ("__numpy__", "__tensor__"):
            raise InputError(f"{quoted(name)} is not allowed")
        dtype = _checked("dtype", given["config"]["dtype"])
        return np.asarray(constant(given["config"]["value"]), dtype)
    if np.asarray(given).dtype.kind not in "biuf":
        raise InputError(f"{quoted(given)} is not allowed where numbers belong")
    return given


def _checked(name: str, value: Any) -> Any:
    if name in ("activation", "recurrent_activation"):
        return _activation(value)
    if (role := name.rpartition("_")[2]) in PARTS:
        kind = class_of(value, (f"keras.{role}s",), PARTS[role], role)
        return Part(f"{role}s", kind, checked_settings(value["config"]))
    if name in _NUMBERS:
        value = None if value is None else constant(value)
        return np.asarray(value, np.float32) if isinstance(value, list) else value
    if name == "dtype" and isinstance(value, dict):
        class_of(value, ("keras",), ["DTypePolicy"], "data type")
        value = value["config"]["name"]
    if name not in _ADAPTERS:
        raise InputError("this setting is not allowed")
    try:
        return _ADAPTERS[name].validate_python(value)
    except ValidationError as error:
        wanted = error.errors()[0]["msg"].replace("Input", "it")
        raise InputError(f"{quoted(value)} is not allowed; {wanted}") from None


def _activation(given: Any) -> Part:
    if isinstance(given, str):
        if given not in ACTIVATIONS:
            raise InputError(f"the activation {quoted(given)} is not allowed")
        return Part("activations", given)
    if given["class_name"] == "__lambda__":
        raise InputError("a Python lambda is not allowed; use keras.ops in a functional model")
    if given["class_name"] != "function":
        name = class_of(given, ("keras.layers",), ACTIVATION_LAYERS, "activation")
        return Part("layers", name, checked_settings(given["config"]))
    function = given | {"class_name": given["config"]}
    return Part("ops", class_of(function, ("keras.ops",), FUNCTIONS, "activation"))
