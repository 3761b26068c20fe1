"""On the user's side, turn a Keras model or its file into a `StoredModel`."""

import json
import sys
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stepsmith.core.randomness import python_seeded
from stepsmith.data.models import limits
from stepsmith.data.models.graph import Config, Graph, describe
from stepsmith.data.models.nodes import MODELS
from stepsmith.data.models.sizing import weight_name
from stepsmith.data.models.stored import StoredModel
from stepsmith.errors import InputError


def converted(source: Any, weights: bool = True) -> StoredModel:
    """`source` is a `keras.Model`, or the path of a `.keras` file."""
    model = _loaded(Path(source).expanduser()) if isinstance(source, str | PathLike) else source
    config = _config_of(model)
    stored = StoredModel.checked(config)
    if not weights:
        return stored
    return StoredModel.checked(config, _weights_of(model, stored.graph))


def is_keras_model(given: Any) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(given, keras.Model)


def _keras() -> Any:
    """It takes seconds to import, which a file that is refused need not wait for."""
    import stepsmith.core.runtime  # noqa: F401 (sets TensorFlow up before Keras loads it)

    import keras  # isort: skip

    return keras


def _loaded(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"there is no model file {str(path)[:200]!r}")
    refusal = InputError(f"{path.name} is not a Keras 3 model; save one as model.keras")
    if path.suffix != ".keras":  # Keras chooses its reader by the suffix
        raise refusal
    try:
        with zipfile.ZipFile(path) as archive:
            size = archive.getinfo("config.json").file_size
            limits.check_limit(size, 4 * limits.MAX_CONFIG_BYTES, "bytes of configuration")
            config = json.loads(archive.read("config.json"))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError):
        raise refusal from None
    StoredModel.checked(config)  # before Keras imports or allocates anything for it
    keras = _keras()
    try:
        with python_seeded(0):
            return keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # a damaged file raises errors of many libraries
        raise InputError(f"Keras cannot load {path.name}: {str(error)[:300]}") from None


def _config_of(model: Any) -> Config:
    if not is_keras_model(model):
        raise InputError(f"should be a Keras model or a .keras file, not {type(model).__name__}")
    keras = _keras()
    try:
        with warnings.catch_warnings(action="ignore"):  # of lambdas, which are refused by name
            config: Config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    except (NotImplementedError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"the model holds a custom object, which is not allowed: {cause}"
        ) from None
    pairs = list(_layers(model, config))
    uses = Counter(id(layer) for layer, _ in pairs)
    shared = [key for key, count in uses.items() if count > 1]
    for layer, described in pairs:
        # Keras itself marks a layer that several nested models share only while it saves a file.
        if id(layer) in shared:
            described["shared_object_id"] = shared.index(id(layer))
        # Statistics describe the data, so they stay when the weights are left out or drawn anew.
        if type(layer) is keras.layers.Normalization and layer.weights:
            mean, variance = (each.numpy().tolist() for each in layer.weights[:2])
            described["config"] |= {"mean": mean, "variance": variance}
    return config


def _layers(model: Any, config: Config) -> Iterator[tuple[Any, Config]]:
    """Each layer that is not a model, at any depth, with its part of the configuration."""
    if config["class_name"] not in MODELS:
        yield model, config
        return
    by_name = {layer.name: layer for layer in model.layers}
    for described in config["config"]["layers"]:
        if (layer := by_name.get(described["config"].get("name"))) is not None:
            yield from _layers(layer, described)


def _weights_of(model: Any, graph: Graph) -> dict[str, Any]:
    weights, owners = {}, dict[int, str]()
    for _, call in graph.calls():
        own = call.layer
        if own.part.namespace != "layers" or own.part.name in ("Normalization", "ReLU"):
            continue
        layer = reduce(lambda outer, name: outer.get_layer(name), own.path, model)
        for place, variable in enumerate(layer.weights):
            if owners.setdefault(id(variable), own.name) != own.name:
                raise InputError(f"{describe(own.path)}: shares weights with another layer")
            weights[weight_name(own.name, place)] = np.array(variable.numpy(), np.float32)
    return weights
