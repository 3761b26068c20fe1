"""Read one layer of a configuration, and the arguments of one call of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from stepsmith.data.models.layers import LAYERS
from stepsmith.data.models.operations import FUNCTION_OF_CLASS, OPERATION_MODULES
from stepsmith.data.models.settings import (
    Part,
    checked_settings,
    class_of,
    constant,
    quoted,
    words,
)
from stepsmith.errors import InputError

T = TypeVar("T")

MODELS = {
    "Sequential": set(words("name trainable dtype layers build_input_shape")),
    "Functional": set(words("name trainable layers input_layers output_layers")),
}
"""The settings of each."""
_MODEL_MODULES = ("keras", "keras.models", "keras.src.models.functional")
_WRAPPED = ("layer", "backward_layer")
_KEYWORDS = words(
    """attention_mask initial_state key key_mask mask query query_mask return_attention_scores
    training use_causal_mask value value_mask"""
)


@dataclass(frozen=True)
class Ref:
    """A tensor: one of the outputs of a call."""

    source: Any
    output: int


def leaves(nest: Any, kind: type[T]) -> Iterator[T]:
    if isinstance(nest, kind):
        yield nest
    elif isinstance(nest, list | tuple | dict):
        for each in nest.values() if isinstance(nest, dict) else nest:
            yield from leaves(each, kind)


def replaced(nest: Any, kind: type[T], replace: Callable[[T], Any]) -> Any:
    if isinstance(nest, kind):
        return replace(nest)
    if isinstance(nest, dict):
        return {key: replaced(each, kind, replace) for key, each in nest.items()}
    return [replaced(each, kind, replace) for each in nest] if isinstance(nest, list) else nest


def model_class(described: Any) -> str:
    if not isinstance(described, dict) or described.get("class_name") not in list(MODELS):
        found = described.get("class_name") if isinstance(described, dict) else described
        raise InputError(f"should be a Sequential or functional model, not {quoted(found)}")
    return class_of(described, _MODEL_MODULES, MODELS, "model")


def part_of(described: Any, trainable: bool = True) -> Part:
    """`trainable` is False within a frozen model."""
    if described.get("module") in OPERATION_MODULES:
        name = class_of(described, OPERATION_MODULES, FUNCTION_OF_CLASS, "operation")
        return Part("ops", FUNCTION_OF_CLASS[name], checked_settings(described["config"]))
    # `keras.activations.relu` makes an operation that has the layer's name and settings.
    modules = ("keras.layers", "keras.src.activations.activations")
    name, given = class_of(described, modules, LAYERS, "layer"), described["config"]
    settings = checked_settings({key: given[key] for key in given if key not in _WRAPPED})
    if settings.get("dtype") not in (None, "float32"):
        raise InputError(f"computes in {settings['dtype']}, and only float32 is allowed")
    if not (trainable := settings.pop("trainable", True) and trainable):
        settings["trainable"] = False
    for key in _WRAPPED:
        if given.get(key) is not None:
            if given[key]["class_name"] in (*MODELS, "TimeDistributed"):
                raise InputError(f"can wrap only a plain layer, not {given[key]['class_name']}")
            settings[key] = part_of(given[key], trainable)
    return Part("layers", name, settings)


def arguments_of(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """The shapes that the configuration claims for its tensors are left behind."""
    if unknown := node["kwargs"].keys() - set(_KEYWORDS):
        raise InputError(f"the argument {quoted(min(unknown))} is not allowed")
    kwargs = {name: _argument(value) for name, value in node["kwargs"].items()}
    return [_argument(each) for each in node["args"]], kwargs


def _argument(given: Any) -> Any:
    match given:
        case None | bool() | int() | float():
            return given
        case list():
            return [_argument(each) for each in given]
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            name, call, output = history
            return Ref((str(name), int(call)), int(output))
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": ends}:
            return slice(*(_whole(ends[name]) for name in ("start", "stop", "step")))
        case dict() if "class_name" not in given:
            return {key: _argument(each) for key, each in given.items()}
    return constant(given)


def _whole(given: Any) -> int | None:
    return None if given is None else int(given)
