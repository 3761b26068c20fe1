"""Build a Keras model from a configuration, by calling the allowed constructors directly."""

import inspect
from typing import Any

from stepsmith.core.arrays import Shape
from stepsmith.core.randomness import python_seeded
from stepsmith.core.runtime import tf  # noqa: F401 (sets TensorFlow up before Keras loads it)
from stepsmith.data.models.graph import Call, Config, describe, graph_of
from stepsmith.data.models.nodes import Ref, replaced
from stepsmith.data.models.settings import Part, about
from stepsmith.data.models.sizing import sizes_of, weight_name
from stepsmith.data.models.stored import ModelWeights, check_weights
from stepsmith.errors import InputError

import keras  # isort: skip


def build_model(
    config: Config,
    seed: int,
    input_shape: Shape | None = None,
    weights: ModelWeights | None = None,
) -> Any:
    """A functional `keras.Model` without nesting, whose inputs are ordered as in its facts.

    The configuration is checked here too, so it may come from any file.

    Args:
        config: That of a `StoredModel`.
        seed: Decides the first weights and dropout, unless a layer has a seed of its own.
        input_shape: Of one example, for a model that leaves it open.
        weights: Those of a `StoredModel`, to take the place of the first weights.
    """
    graph = graph_of(config)
    sizes = sizes_of(graph, input_shape)
    if weights:
        check_weights(weights, sizes.weights)
    inputs = [keras.Input(x.shape, dtype=x.dtype, name=x.name) for x in sizes.facts.inputs]
    tensors = {place: [each] for place, each in enumerate(inputs)}
    layers: dict[str, Any] = {}
    with python_seeded(seed):
        for place, call in graph.calls():
            with about(describe(call.layer.path)):
                tensors[place] = keras.tree.flatten(_called(call, tensors, layers))
                # The next layer allocates by these shapes, and only the expected ones were sized.
                found = [tuple(each.shape[1:]) for each in tensors[place]]
                if found != (expected := [shape[1:] for shape in sizes.outputs[place]]):
                    raise InputError(f"gives the shapes {found}, where {expected} were expected")
    with about("the model"):
        output = tensors[graph.output.source][graph.output.output]
        model = keras.Model(inputs[0] if len(inputs) == 1 else inputs, output)
    for name, layer in layers.items() if weights else ():
        for place, variable in enumerate(layer.weights):
            variable.assign((weights or {})[weight_name(name, place)])
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # it computes with copies of its weights
    return model


def _called(call: Call, tensors: dict[int, list[Any]], layers: dict[str, Any]) -> Any:
    args, kwargs = replaced([call.args, call.kwargs], Ref, lambda r: tensors[r.source][r.output])
    name, part, settings = call.layer.name, call.layer.part, dict(call.layer.part.settings or {})
    if part.namespace == "entry":
        dtype = settings["dtype"]
        return args[0] if args[0].dtype == dtype else keras.ops.cast(args[0], dtype)
    if part.namespace == "layers":
        if name not in layers:
            layers[name] = _made(part, name=name)
        if "training" not in inspect.signature(layers[name].call).parameters:
            kwargs.pop("training", None)
        return layers[name](*args, **kwargs)
    if part.name == "einsum":
        args.insert(0, settings.pop("subscripts"))
    elif part.name == "get_item" and isinstance(args[1], list):
        args[1] = tuple(args[1])
    return getattr(keras.ops, part.name)(*args, **kwargs, **settings)


def _made(part: Part, **more: Any) -> Any:
    found = getattr(getattr(keras, part.namespace), part.name)
    if part.settings is None:
        return found
    settings = replaced(dict(part.settings), Part, _made)
    is_frozen = not settings.pop("trainable", True)  # not every constructor takes it
    made = found(**settings, **more)
    if is_frozen:
        made.trainable = False
    return made
