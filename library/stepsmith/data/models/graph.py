"""Check a Keras configuration against the allow-lists, and flatten it into a list of calls.

Keras's own deserialisation imports modules, looks up registered objects and builds layers at
shapes that the configuration claims. So it never sees an upload: only this graph is built.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from stepsmith.data.models import limits
from stepsmith.data.models.limits import check_limit
from stepsmith.data.models.nodes import (
    MODELS,
    Ref,
    arguments_of,
    leaves,
    model_class,
    part_of,
    replaced,
)
from stepsmith.data.models.operations import OPERATIONS
from stepsmith.data.models.settings import Part, about, checked_settings, class_of, quoted
from stepsmith.errors import InputError

Config = dict[str, Any]
Path = tuple[str, ...]


class Input(NamedTuple):
    name: str
    shape: tuple[int | None, ...] | None
    """Of one example. None for a Sequential model that was never built."""
    dtype: str


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer or an operation."""

    name: str
    """No other layer of the graph has it."""
    path: Path
    """The names of the nested models that it lies in, and its own."""
    part: Part


class Call(NamedTuple):
    layer: Layer
    args: list[Any]
    kwargs: dict[str, Any]


@dataclass
class Graph:
    """A `Ref` to a tensor has its source's place in `steps`."""

    steps: list[Input | Call] = field(default_factory=list)
    output: Ref = field(init=False)

    @property
    def inputs(self) -> list[Input]:
        return [step for step in self.steps if isinstance(step, Input)]

    def calls(self) -> Iterator[tuple[int, Call]]:
        """Those that the output depends on, in order, each with its place."""
        needed = {self.output.source}
        for place, step in reversed(list(enumerate(self.steps))):
            if place in needed and isinstance(step, Call):
                needed |= {ref.source for ref in leaves([step.args, step.kwargs], Ref)}
        for place, step in enumerate(self.steps):
            if place in needed and isinstance(step, Call):
                yield place, step


def describe(path: Path) -> str:
    return f"layer {quoted('/'.join(path))}" if path else "the model"


def graph_of(config: Any) -> Graph:
    _check_size(config)
    reader = _Reader()
    with about("the model"):
        model_class(config)
        inputs = reader.inputs(config)
    outputs = reader.model(config, _Scope((), True, None), inputs)
    if len(outputs) != 1:
        raise InputError(f"the model should have one output, and has {len(outputs)}")
    reader.graph.output = outputs[0]
    return reader.graph


def _check_size(config: Any) -> None:
    try:
        text = json.dumps(config, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the configuration is not plain JSON ({error})") from None
    check_limit(size, limits.MAX_CONFIG_BYTES, "bytes of configuration")
    level, depth = [config], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        check_limit(depth := depth + 1, limits.MAX_JSON_DEPTH, "levels of JSON")
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]


class _Scope(NamedTuple):
    path: Path
    trainable: bool
    training: bool | None
    """What the enclosing model was called with."""


class _Reader:
    """An error names one layer, so no `about` stays open while a nested model is read."""

    def __init__(self) -> None:
        self.graph = Graph()
        self._layers: dict[object, Layer] = {}
        self._names: set[str] = set()
        self._nested_bytes = 0

    def inputs(self, model: Config) -> list[Ref]:
        for name, described in _declared_inputs(model).items():
            if not (name.isprintable() and 0 < len(name) <= 200) or "/" in name:
                raise InputError(f"an input cannot be called {quoted(name)}")
            with about(f"input {quoted(name)}"):
                self.graph.steps.append(_input(name, described))
            self._names.add(name)
        check_limit(len(self.graph.steps), limits.MAX_CALLS, "inputs")
        return [Ref(place, 0) for place in range(len(self.graph.steps))]

    def model(self, model: Config, scope: _Scope, inputs: list[Ref]) -> list[Ref]:
        check_limit(len(scope.path), limits.MAX_NESTING, "levels of nested models")
        if scope.path:
            # It is read again for each use, so each use counts towards the size.
            self._nested_bytes += len(json.dumps(model.get("config")))
            check_limit(self._nested_bytes, limits.MAX_NESTED_BYTES, "bytes of nested models")
        with about(describe(scope.path)):
            config = model["config"]
            if unknown := config.keys() - MODELS[model_class(model)]:
                raise InputError(f"the setting {quoted(min(unknown))} is not allowed")
            scope = scope._replace(trainable=scope.trainable and config.get("trainable", True))
            layers = {_name(each): each for each in config["layers"]}
            check_limit(len(layers), limits.MAX_CALLS, "layers and operations")
            if len(layers) != len(config["layers"]):
                raise InputError("two of its layers have the same name")
            declared = _declared_inputs(model)
            if len(declared) != len(inputs):
                raise InputError(f"takes {len(declared)} inputs, and gets {len(inputs)}")
        if scope.path:
            inputs = [
                self._entry(scope.path, name, described, ref)
                for (name, described), ref in zip(declared.items(), inputs, strict=True)
            ]
        entries = dict(zip(map(_name, declared.values()), inputs, strict=True))
        layers = {name: each for name, each in layers.items() if name not in entries}
        if model["class_name"] == "Functional":
            return self._functional(config, layers, scope, entries)
        for name, described in layers.items():
            given = inputs[0] if len(inputs) == 1 else inputs
            made = self._call(described, scope, name, [given], {})
            inputs = made if isinstance(made, list) else [Ref(made, 0)]
        return inputs

    def _functional(
        self, config: Config, layers: dict[str, Config], scope: _Scope, entries: dict[str, Ref]
    ) -> list[Ref]:
        nodes = {}
        for name, described in layers.items():
            with about(describe((*scope.path, name))):
                if not _is_model(described):
                    part_of(described)  # its class is refused before its arguments are
                if not described["inbound_nodes"]:
                    raise InputError("is never called")
                for index, node in enumerate(described["inbound_nodes"]):
                    nodes[name, index] = arguments_of(node)
                    check_limit(len(nodes), limits.MAX_CALLS, "layers and operations")
        with about(describe(scope.path)):
            needs = {key: {ref.source for ref in leaves(node, Ref)} for key, node in nodes.items()}
            try:
                order = [key for key in TopologicalSorter(needs).static_order() if key in nodes]
            except CycleError:
                raise InputError("its layers form a loop") from None
        made: dict[Any, int | list[Ref]] = {(name, 0): [ref] for name, ref in entries.items()}

        def found(ref: Ref) -> Ref:
            source = made[ref.source]
            return source[ref.output] if isinstance(source, list) else Ref(source, ref.output)

        for name, index in order:
            with about(describe((*scope.path, name))):
                args, kwargs = replaced(list(nodes[name, index]), Ref, found)
            made[name, index] = self._call(layers[name], scope, name, args, kwargs)
        with about(describe(scope.path)):
            outputs = []
            for _, (name, index, output) in _ends(config["output_layers"]):
                # Here, and only here, Keras counts the calls of a nested functional model from 1.
                index -= name in layers and layers[name]["class_name"] == "Functional"
                outputs.append(found(Ref((name, index), output)))
            return outputs

    def _call(
        self, described: Config, scope: _Scope, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> int | list[Ref]:
        """The place of a layer's call, or the outputs of a nested model."""
        scope = scope._replace(path=(*scope.path, name))
        with about(describe(scope.path)):
            if kwargs.get("training") is not None:
                scope = scope._replace(training=kwargs["training"])
            if not _is_model(described):
                layer = self._layer(described, scope)
                if layer.part.namespace == "layers" and scope.training is not None:
                    kwargs = kwargs | {"training": scope.training}
                return self._added(Call(layer, args, kwargs))
            if any(leaves(kwargs.get("mask"), Ref)):
                raise InputError("a nested model cannot be given a mask")
            (given,) = args
            if isinstance(given, dict):
                given = [given[key] for key in _declared_inputs(described)]
            inputs = list(leaves(given, Ref))
        return self.model(described, scope, inputs)

    def _layer(self, described: Config, scope: _Scope) -> Layer:
        key = described.get("shared_object_id", scope.path)
        if scope.path not in self._layers:
            part = part_of(described, scope.trainable)
            layer = self._layers.get(key) or Layer(self._unique(scope.path), scope.path, part)
            self._layers[key] = self._layers[scope.path] = layer
        return self._layers[key]

    def _entry(self, path: Path, name: str, described: Config | None, ref: Ref) -> Ref:
        """A nested model converts each input to the type that it declares."""
        with about(describe(path)):
            declared = _input(name, described)
        part = Part("entry", "entry", {"shape": declared.shape, "dtype": declared.dtype})
        return Ref(self._added(Call(Layer(name, path, part), [ref], {})), 0)

    def _added(self, call: Call) -> int:
        self.graph.steps.append(call)
        check_limit(len(self.graph.steps), limits.MAX_CALLS, "layers and operations")
        return len(self.graph.steps) - 1

    def _unique(self, path: Path) -> str:
        """TensorFlow allows few characters in a name."""
        name = re.sub(r"[^A-Za-z0-9_.]", "_", ".".join(path)).lstrip("_.")[-200:] or "layer"
        # Keras numbers the operations anew in each build, and no layer may have one's name.
        while name in self._names or re.sub(r"_\d+$", "", name) in OPERATIONS:
            name += "_"
        self._names.add(name)
        return name


def _is_model(described: Config) -> bool:
    return described["class_name"] in MODELS


def _name(described: Config | None) -> str:
    return "" if described is None else str(described.get("name") or described["config"]["name"])


def _ends(given: Any) -> list[tuple[str, list[Any]]]:
    """A model's inputs or outputs by name, in Keras's order."""
    if isinstance(given, dict):
        return [(key, end) for key in sorted(given) for _, end in _ends(given[key])]
    return (
        [(given[0], given)] if isinstance(given[0], str) else [x for e in given for x in _ends(e)]
    )


def _declared_inputs(model: Config) -> dict[str, Config | None]:
    layers = model["config"]["layers"]
    if model["class_name"] == "Sequential":
        first = layers[0]
        return {_name(first): first} if first["class_name"] == "InputLayer" else {"input": None}
    by_name = {_name(each): each for each in layers}
    return {key: by_name[end[0]] for key, end in _ends(model["config"]["input_layers"])}


def _input(name: str, described: Config | None) -> Input:
    if described is None:
        return Input(name, None, "float32")
    class_of(described, ("keras.layers",), ["InputLayer"], "input layer")
    settings = checked_settings(described["config"])
    return Input(name, tuple(settings["batch_shape"][1:]), settings.get("dtype") or "float32")
