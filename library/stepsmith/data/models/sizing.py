"""Work out a model's shapes from its inputs and settings alone, before anything is allocated."""

import math
from typing import Any, NamedTuple

from stepsmith.core.arrays import Shape
from stepsmith.data.models import limits
from stepsmith.data.models.facts import ModelFacts, ModelInput
from stepsmith.data.models.graph import Call, Graph, Input, describe
from stepsmith.data.models.layers import LAYERS
from stepsmith.data.models.limits import check_limit
from stepsmith.data.models.nodes import Ref, leaves, replaced
from stepsmith.data.models.operations import OPERATIONS
from stepsmith.data.models.settings import ACTIVATION_LAYERS, FUNCTIONS, Part, Settings, about
from stepsmith.data.models.shapes import BATCH, Dims, Sized, floats_in, shown
from stepsmith.errors import InputError

_REARRANGING = ("Flatten", "Identity", "Reshape", "entry", "expand_dims", "reshape", "squeeze")


class Sizes(NamedTuple):
    facts: ModelFacts
    weights: dict[str, Shape]
    """By `weight_name`."""
    outputs: dict[int, list[Shape]]
    """Of each step of the graph, with `BATCH` first."""


def weight_name(layer: str, place: int) -> str:
    return f"{layer}/{place}"


def is_open(declared: Input) -> bool:
    return declared.shape is None or None in declared.shape


def sizes_of(graph: Graph, input_shape: Shape | None = None) -> Sizes:
    """`input_shape` is of one example, for an input whose shape the model leaves open."""
    inputs = [_fixed(each, input_shape) for each in graph.inputs]
    outputs: dict[int, list[Shape]] = {n: [(BATCH, *each.shape)] for n, each in enumerate(inputs)}
    floats = sum(math.prod(each.shape) for each in inputs)
    check_limit(floats, limits.MAX_FLOATS_PER_EXAMPLE, "numbers for one example")
    weights: dict[str, list[Shape]] = {}
    parameters = trainable = 0
    for place, call in graph.calls():
        with about(describe(call.layer.path)):
            sized, settings = _sized(call, outputs), call.layer.part.settings or {}
            outputs[place] = [_checked(shape) for shape in sized.shapes]
            # An activation within a layer keeps its input as well as its output.
            copies = 1 if _activation(settings) == "linear" else 2
            floats += sized.inner_floats + copies * sum(map(floats_in, outputs[place]))
            own = [*sized.trained, *sized.fixed]
            if own and call.layer.name not in weights:
                weights[call.layer.name] = own
                parameters += sum(map(math.prod, own))
                trainable += settings.get("trainable", True) * sum(map(math.prod, sized.trained))
            elif own and own != weights[call.layer.name]:
                raise InputError("is shared between inputs of different widths")
            check_limit(parameters, limits.MAX_PARAMETERS, "parameters")
            check_limit(floats, limits.MAX_FLOATS_PER_EXAMPLE, "numbers for one example")
    with about("the model's output"):
        output = outputs[graph.output.source][graph.output.output]
    facts = ModelFacts(
        inputs=inputs,
        output_shape=output[1:],
        output_activation=_last_function(graph),
        parameters=parameters,
        trainable_parameters=trainable,
        floats_per_example=floats,
    )
    named = {weight_name(name, n): w for name, own in weights.items() for n, w in enumerate(own)}
    return Sizes(facts, named, outputs)


def _fixed(declared: Input, given: Shape | None) -> ModelInput:
    shape: Any = declared.shape
    if is_open(declared):
        if given is None:
            raise InputError(f"the model does not say what shape its input {declared.name!r} has")
        _check_fit(declared.shape, given, f"the model's input {declared.name!r} ")
        shape = given
    return ModelInput(name=declared.name, shape=shape, dtype=declared.dtype)


def _check_fit(declared: tuple[int | None, ...] | None, given: Shape, subject: str = "") -> None:
    if declared is not None and (
        len(declared) != len(given)
        or any(wanted not in (None, size) for wanted, size in zip(declared, given, strict=True))
    ):
        raise InputError(f"{subject}takes examples of shape {declared}, not {tuple(given)}")


def _sized(call: Call, outputs: dict[int, list[Shape]]) -> Sized:
    args, kwargs = replaced(
        [call.args, call.kwargs], Ref, lambda ref: Dims(outputs[ref.source][ref.output])
    )
    part, settings = call.layer.part, call.layer.part.settings or {}
    if part.namespace == "entry":
        _check_fit(settings["shape"], args[0][1:])
        return Sized(args[0])
    if part.namespace == "ops":
        return OPERATIONS[part.name](settings, *args, **kwargs)
    return LAYERS[part.name](settings, *args, **kwargs)


def _checked(shape: Shape) -> Shape:
    if not isinstance(shape, tuple) or not all(isinstance(size, int) for size in shape):
        raise InputError("does not get the tensors that it needs")
    check_limit(len(shape), limits.MAX_RANK, "axes in a tensor")
    if min(shape, default=1) < 1:
        raise InputError(f"has too small an input, as its output would be {shown(shape)}")
    if shape[:1] != (BATCH,) or any(size % BATCH == 0 for size in shape[1:]):
        raise InputError("mixes the examples of a batch, which have to stay on the first axis")
    return tuple(shape)


def _activation(settings: Settings) -> str:
    return str(settings["activation"].name).lower() if "activation" in settings else "linear"


def _last_function(graph: Graph) -> str:
    """Layers that only rearrange the numbers after it do not count."""
    last: Input | Call = graph.steps[graph.output.source]
    while isinstance(last, Call) and last.layer.part.name in _REARRANGING:
        last = graph.steps[next(leaves([last.args, last.kwargs], Ref)).source]
    if isinstance(last, Input):
        return "linear"
    part: Part = (last.layer.part.settings or {}).get("layer", last.layer.part)
    if part.name in (*FUNCTIONS, *ACTIVATION_LAYERS):
        return part.name.lower()
    return _activation(part.settings or {})
