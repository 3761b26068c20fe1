"""How the user's own Keras model meets a table. It follows from facts, so it needs no Keras."""

import math

from stepsmith.core.arrays import Shape
from stepsmith.data.models.facts import ModelFacts
from stepsmith.data.models.stored import StoredModel
from stepsmith.errors import InputError
from stepsmith.formats.weights import Header
from stepsmith.resources.base import Resources
from stepsmith.spec.models import KerasSpec, ModelSpec


def own_model(
    model: ModelSpec | None, resources: Resources, earlier: Header | None
) -> StoredModel | None:
    """None for the built-in network. A φ holds its model, which may since have been deleted."""
    if not isinstance(model, KerasSpec):
        return None
    if earlier and earlier.table and earlier.table.architecture:
        return StoredModel.checked(earlier.table.architecture)
    return resources.model(model.id)


def check_output(facts: ModelFacts, target: str, shape: Shape, classes: int | None) -> None:
    outputs = math.prod(facts.output_shape)
    if classes and not facts.can_classify(classes):
        need = f"({classes},){' or (1,)' * (classes == 2)} for its {classes} classes"
    elif not classes and (outputs != math.prod(shape) or facts.output_activation == "softmax"):
        need = f"{shape or (1,)} with no softmax; for classes, set task.predicts to class"
    else:
        return
    raise InputError(f"has an output of shape {facts.output_shape}, but {target!r} needs {need}")
