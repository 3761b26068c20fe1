"""The network of a table job: the built-in one, or the user's own Keras model."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from stepsmith.adaptation.networks import network_for
from stepsmith.adaptation.networks.base import Network
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.phi import CONSTANT
from stepsmith.core.runtime import tf
from stepsmith.data.models.feeding import facts_on
from stepsmith.data.models.stored import StoredModel
from stepsmith.data.tables.encoding import Encoding
from stepsmith.formats.weights import Header
from stepsmith.spec import JobSpec
from stepsmith.spec.models import NetworkSpec

POOLED, FIXED = f"{CONSTANT}pooled/", f"{CONSTANT}fixed/"
"""In a weights file: the pooled model, and an own model's weights that no step changes."""
_LEAST_PROBABILITY = 1e-12


def table_networks(
    spec: JobSpec | Header, encoding: Encoding, own: StoredModel | None, fixed: NamedArrays
) -> tuple[Network, Network]:
    """The network as the method adapts it, and with all of its layers adapted.

    `fixed` holds the weights of an own model that no step changes, if a φ brought them.
    """
    if own:
        network = cast(Network, KerasNetwork(own, encoding, spec.seed, fixed))
        return network, network
    assert isinstance(spec.model, NetworkSpec)
    sizes = spec.model, (encoding.width,), encoding.target.width
    return network_for(*sizes, spec.method.adapt), network_for(*sizes)


class KerasNetwork:
    """It has what a task needs of a `Network`.

    It always runs as at inference: the statistics of a few rows would be noise, and would let
    one query influence another.
    """

    norm, head = "none", "random"

    def __init__(self, own: StoredModel, encoding: Encoding, seed: int, fixed: NamedArrays) -> None:
        from stepsmith.data.models.building import build_model  # Keras is slow to import.

        self._facts = facts = facts_on(own, encoding.shapes)
        self._places = encoding.places_for(facts.input_shapes)
        self._classes = len(encoding.target.classes or ())
        shape = facts.inputs[0].shape
        self._build = partial(build_model, own.config, input_shape=shape, weights=own.weights)
        self.model = model = self._build(seed)
        self.adapted = {
            f"tensor{n}": tuple(each.shape) for n, each in enumerate(model.trainable_variables)
        }
        if fixed:
            self._assign(fixed)
        self.fixed = {str(n): x.numpy() for n, x in enumerate(model.non_trainable_variables)}

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        """The uploaded weights, if there are any."""
        variables = self._build(int(rng.integers(2**32))).trainable_variables
        return {name: each.numpy() for name, each in zip(self.adapted, variables, strict=True)}

    def statistics(self, fixed: NamedArrays) -> NamedArrays:
        return {}

    def begin(
        self, start: NamedArrays, support: Array, labels: Array
    ) -> tuple[list[Array], Array, NamedArrays]:
        return [start[name] for name in self.adapted], support, {}

    def through_frozen(self, start: NamedArrays, rows: Array, fixed: NamedArrays) -> Array:
        return rows

    def context(self, params: Sequence[Array], support: Array, fixed: NamedArrays) -> NamedArrays:
        return {}

    def logits(
        self, params: Sequence[Array], x: Array, context: NamedArrays, own_statistics: bool = False
    ) -> Array:
        import keras

        fixed = [tf.constant(each) for each in self.fixed.values()]
        outputs, _ = self.model.stateless_call(
            params, fixed, self.fed(keras.ops, x), training=False
        )
        return self.as_logits(keras.ops, outputs)

    def fed(self, ops: Any, x: Array) -> Any:
        """The model's inputs, from encoded rows."""
        inputs = [
            ops.cast(ops.reshape(x[:, place], (-1, *each.shape)), each.dtype)
            for place, each in zip(self._places, self._facts.inputs, strict=True)
        ]
        return inputs if len(inputs) > 1 else inputs[0]

    def as_logits(self, ops: Any, outputs: Array) -> Array:
        """[rows, outputs], with a logit for each class if there are classes."""
        y = ops.reshape(outputs, (-1, int(np.prod(self._facts.output_shape))))
        if not self._classes:
            return y
        are_probabilities = self._facts.output_activation in ("softmax", "sigmoid")
        if y.shape[1] == 1:
            y = ops.concatenate([1 - y if are_probabilities else 0 * y, y], axis=1)
        return ops.log(y + _LEAST_PROBABILITY) if are_probabilities else y

    def with_weights(self, tensors: NamedArrays) -> Any:
        """A Keras model of its own."""
        model = self._build(0)
        self._assign(self.fixed, model)
        for name, variable in zip(self.adapted, model.trainable_variables, strict=True):
            variable.assign(tensors[name])
        return model

    def _assign(self, fixed: NamedArrays, model: Any = None) -> None:
        model = model or self.model
        for n, variable in enumerate(model.non_trainable_variables):
            variable.assign(np.asarray(fixed[str(n)]).astype(variable.dtype))
        for layer in model.layers:
            if type(layer).__name__ == "Normalization":
                layer.finalize_state()  # It computes with copies of its weights.
