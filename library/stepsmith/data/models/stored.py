"""A checked model, and its file: safetensors, with the configuration in the header."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from stepsmith.core.arrays import Array, Shape
from stepsmith.data.models import limits
from stepsmith.data.models.facts import ModelFacts, ModelOutline
from stepsmith.data.models.graph import Config, Graph, graph_of
from stepsmith.data.models.nodes import MODELS
from stepsmith.data.models.settings import quoted
from stepsmith.data.models.sizing import is_open, sizes_of
from stepsmith.errors import InputError

ModelWeights = Mapping[str, Array]

_FORMAT_VERSION = 1
_ANY_SIDE = 64
"""Stands for an input's open sizes while the weights are checked, which do not depend on them."""
_KEPT = ("module", "class_name", "config", "name", "inbound_nodes", "shared_object_id")


@dataclass(frozen=True, eq=False)
class StoredModel:
    """Make one with `checked` or `from_bytes`."""

    config: Config
    """As `keras.saving.serialize_keras_object` writes it."""
    weights: ModelWeights | None
    """For `build_model`. The trainable ones and the others alike."""

    @classmethod
    def checked(cls, config: Any, weights: ModelWeights | None = None) -> "StoredModel":
        graph = graph_of(config)
        shapes = [each.shape for each in graph.inputs if is_open(each)]
        if None not in shapes:
            stand_in = tuple(size or _ANY_SIDE for size in shapes[0] or ()) if shapes else None
            expected = sizes_of(graph, stand_in).weights
            if weights:
                check_weights(weights, expected)
        elif weights:
            raise InputError("the model has weights, but no input; begin it with keras.Input")
        return cls(_without_extras(config), weights or None)

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.config)

    @cached_property
    def facts(self) -> ModelFacts | None:
        """None if the model leaves its input's shape open, as an unbuilt Sequential does."""
        return None if any(map(is_open, self.graph.inputs)) else sizes_of(self.graph).facts

    @cached_property
    def layers(self) -> set[str]:
        """The names of their classes."""
        return {call.layer.part.name for _, call in self.graph.calls()}

    def facts_for(self, input_shape: Shape) -> ModelFacts:
        """With this shape of one example for an open input. Other inputs keep their own."""
        return sizes_of(self.graph, input_shape).facts

    def outline(self) -> ModelOutline:
        layers = sum(call.layer.part.namespace != "entry" for _, call in self.graph.calls())
        known = {"layers": layers, "has_weights": self.weights is not None}
        return ModelOutline.model_validate(dict(self.facts or {}) | known)

    def to_bytes(self) -> bytes:
        # One entry, because safetensors writes several in a random order.
        document = {"format_version": _FORMAT_VERSION, "config": self.config}
        header = {"stepsmith_model": json.dumps(document, separators=(",", ":"))}
        return safetensors.numpy.save(dict(self.weights or {}), header)

    @classmethod
    def from_bytes(cls, content: bytes) -> "StoredModel":
        limits.check_file_size(len(content))
        try:
            size = int.from_bytes(content[:8], "little")
            if size > 3 * limits.MAX_CONFIG_BYTES:
                raise ValueError
            header = json.loads(content[8 : 8 + size])
            document = json.loads(header["__metadata__"]["stepsmith_model"])
            version, config = document["format_version"], document["config"]
        except (KeyError, RecursionError, TypeError, ValueError):
            raise InputError(
                "this is not a model in stepsmith's form. A Keras, HDF5 or pickle file is never "
                "opened here: `stepsmith upload model.keras` converts the model and sends it"
            ) from None
        if version != _FORMAT_VERSION:
            raise InputError(f"the model has the format {quoted(version)}; upgrade stepsmith")
        try:
            weights = safetensors.numpy.load(content)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"the model's weights cannot be read ({error})") from None
        return cls.checked(config, dict(sorted(weights.items())))


def check_weights(weights: ModelWeights, expected: dict[str, Shape]) -> None:
    if unknown := weights.keys() - expected.keys():
        raise InputError(f"the weight {quoted(min(unknown))} belongs to no layer of the model")
    for name, shape in expected.items():
        if (array := weights.get(name)) is None:
            raise InputError(f"the weight {name!r} is missing")
        if array.shape != shape or array.dtype != np.float32:
            raise InputError(
                f"the weight {name!r} should be float32 of shape {shape}, "
                f"not {array.dtype} of shape {array.shape}"
            )
        if not np.isfinite(array).all():
            raise InputError(f"the weight {name!r} holds NaN or infinity")


def _without_extras(described: Config) -> Config:
    """Leave out how the model was compiled, and the shapes at which its layers were built."""
    kept = {key: described[key] for key in _KEPT if key in described}
    if kept["class_name"] in MODELS:
        config = kept["config"]
        kept["config"] = config | {"layers": [_without_extras(each) for each in config["layers"]]}
    return kept
