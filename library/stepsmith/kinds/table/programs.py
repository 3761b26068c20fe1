"""The graphs that fit many groups at once, and predict for them. They serve any number of rows."""

import math
from functools import cached_property
from typing import Any

from stepsmith.adaptation.task import AdaptationTask, Examples
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.phi import CONSTANT, start_of, under, without
from stepsmith.core.runtime import tf
from stepsmith.core.unroll import Unroll
from stepsmith.core.vectorising import over_tasks
from stepsmith.data.models.stored import StoredModel
from stepsmith.formats.weights import Weights
from stepsmith.kinds.table.networks import FIXED, POOLED, table_networks
from stepsmith.kinds.table.sizes import network_size
from stepsmith.rules import rule_for

_FLOATS_AT_ONCE = 500_000


class Programs:
    def __init__(self, weights: Weights) -> None:
        header = weights.header
        assert header.table is not None
        self._encoding = encoding = header.table.encoding
        own = StoredModel.checked(config) if (config := header.table.architecture) else None
        self._adapting, self.network = table_networks(
            header, encoding, own, under(FIXED, weights.phi)
        )
        self._size = network_size(header.model, encoding.shapes, encoding.target.width, own)
        self._phi, self.pooled = without(CONSTANT, weights.phi), under(POOLED, weights.phi)
        self._unroll = Unroll(rule_for(header.method), header.method.inner_steps).vectorised()

    def groups_at_once(self, rows: int) -> int:
        floats = self._size.parameters + rows * self._size.floats_per_row
        return math.ceil(_FLOATS_AT_ONCE / floats)

    @cached_property
    def adapt(self) -> Any:
        """(inputs, labels, weights) → each group's tensors, and its loss on those rows."""
        target = self._encoding.target
        labels = _spec(dtype=tf.int32) if target.classes else _spec(target.width)
        signature = [_spec(self._encoding.width), labels, _spec()]
        return tf.function(self._adapt, signature, autograph=False)

    @cached_property
    def predict(self) -> Any:
        """(tensors, inputs) → outputs, as [groups, rows, outputs]."""
        tensors = {name: tf.TensorSpec((None, *x.shape)) for name, x in self.pooled.items()}
        return tf.function(self._predict, [tensors, _spec(self._encoding.width)], autograph=False)

    def _adapt(self, *support: Array) -> tuple[NamedArrays, Array]:
        unroll, phi = self._unroll, tf.nest.map_structure(tf.constant, self._phi)
        examples = Examples(*support)
        tasks, carry = unroll.start(
            phi, AdaptationTask(self._adapting, examples, None, examples, {})
        )
        params = unroll.advance_quietly(phi, tasks, carry, tf.constant(unroll.total_steps)).params

        def ended(task: AdaptationTask, params: list[Array]) -> tuple[NamedArrays, Array]:
            adapted = dict(zip(self._adapting.adapted, params, strict=True))
            return start_of(phi) | adapted, task.score(params)["loss"]

        return over_tasks(ended, tasks, params)

    def _predict(self, tensors: NamedArrays, inputs: Array) -> Array:
        params = [tensors[name] for name in self.network.adapted]
        return over_tasks(lambda theta, x: self.network.logits(theta, x, {}), params, inputs)


def _spec(*cell: int, dtype: Any = tf.float32) -> Any:
    return tf.TensorSpec((None, None, *cell), dtype)
