"""What a user's model expects of the columns that it is fed."""

import math
from collections.abc import Mapping, Sequence

from stepsmith.core.arrays import Shape
from stepsmith.data.models.facts import ModelFacts
from stepsmith.data.models.stored import StoredModel


def facts_on(model: StoredModel, features: Mapping[str, Shape]) -> ModelFacts:
    """An open input takes a single array as it is, and several columns side by side."""
    shapes = list(features.values())
    return model.facts_for(shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),))


def takes_raw_inputs(model: StoredModel) -> bool:
    """An input of an integer type is never scaled, so its embedding does not count."""
    are_all_floats = all("float" in each.dtype for each in model.graph.inputs)
    scales_them_itself = bool(model.layers & {"Normalization", "Rescaling"})
    return scales_them_itself or (are_all_floats and "Embedding" in model.layers)


def raw_inputs(model: StoredModel | None, features: Sequence[str]) -> list[str]:
    """The features that go to an input of an integer type, and so are never scaled."""
    inputs = model.graph.inputs if model else []
    whole = [each.name for each in inputs if "float" not in each.dtype]
    return list(features) if whole and len(whole) == len(inputs) else whole


def training_only_parts(model: StoredModel) -> list[str]:
    """What has no effect, or another, when the model runs as at inference."""
    words = ("Dropout", "Random", "Gaussian", "BatchNormalization", "Regularization")
    found = {name for name in model.layers if any(word in name for word in words)}
    for _, call in model.graph.calls():
        settings = call.layer.part.settings or {}
        endings = ("dropout", "regularizer", "constraint")
        found |= {name for name, value in settings.items() if value and name.endswith(endings)}
    return sorted(found)
