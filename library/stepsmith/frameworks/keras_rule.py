"""An update rule inside a Keras optimizer."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.rule import Rule, Signal


class RuleOptimizer(keras.optimizers.Optimizer):
    """Keeps a rule's state in Keras variables. Keras's learning rate scales the rule's step.

    Keras's `update_step` sees one tensor at a time and a rule sees all, so this takes over the
    loop around it. Clipping, accumulation, loss scaling and averaging stay Keras's.
    """

    def __init__(
        self, rule: Rule, config: dict[str, Any], learning_rate: Any, **options: Any
    ) -> None:
        if isinstance(learning_rate, int | np.number):
            learning_rate = float(learning_rate)
        super().__init__(learning_rate, **options)
        self._rule = rule
        self._config = tuple(config.items())  # Keras would wrap and track a dictionary

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._dtype = _working_dtype(variables)
        self._slots = [
            {
                name: self.add_variable(shape, dtype=self._dtype, name=f"{name}_of_{index}")
                for name, shape in self._rule.state_shapes([tuple(variable.shape)]).items()
            }
            for index, variable in enumerate(variables)
        ]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **dict(self._config)}

    def _backend_update_step(
        self, gradients: Sequence[Array], variables: Sequence[Any], learning_rate: Array
    ) -> None:
        if keras.backend.backend() == "tensorflow":  # sums over replicas, then calls the next
            super()._backend_update_step(gradients, variables, learning_rate)
            return
        for variable, value in self._new_values(gradients, variables, learning_rate):
            self.assign(variable, value)

    def _distributed_tf_update_step(
        self, strategy: Any, pairs: Sequence[tuple[Array, Any]], learning_rate: Array
    ) -> None:
        gradients = [strategy.experimental_local_results(gradient)[0] for gradient, _ in pairs]
        variables = [variable for _, variable in pairs]
        for variable, value in self._new_values(gradients, variables, learning_rate):
            target = variable.value if isinstance(variable, keras.Variable) else variable
            strategy.extended.update(target, self.assign, args=(value,), group=False)

    def _new_values(
        self, gradients: Sequence[Array], variables: Sequence[Any], learning_rate: Array
    ) -> list[tuple[Any, Array]]:
        ops, dtype = keras.ops, self._dtype
        slots = [self._slots[self._get_variable_index(variable)] for variable in variables]
        before = [ops.cast(ops.convert_to_tensor(variable), dtype) for variable in variables]
        # The reshape makes `IndexedSlices` dense: repeated indices are summed, and all rows decay.
        dense = [
            ops.cast(ops.reshape(gradient, tuple(variable.shape)), dtype)
            for gradient, variable in zip(gradients, variables, strict=True)
        ]
        t, scale = ops.cast(self.iterations + 1, dtype), ops.cast(learning_rate, dtype)
        signal = Signal(dense, t, self._total_steps(dtype), scale=scale)
        states = [{name: ops.convert_to_tensor(each[name]) for name in each} for each in slots]
        after, states = self._rule.update_each(ops, self._phi(dtype), states, before, signal)
        values = list(zip(variables, map(self._decayed, variables, before, after), strict=True))
        for slot, state in zip(slots, states, strict=True):
            values += [(slot[name], state[name]) for name in slot]
        return values

    def _phi(self, dtype: str) -> NamedArrays:
        return {}

    def _total_steps(self, dtype: str) -> Array | None:
        return None

    def _decayed(self, variable: Any, before: Array, after: Array) -> Array:
        return after


def _working_dtype(variables: Sequence[Any]) -> str:
    """Half precision can neither count steps nor hold squared gradients."""
    dtypes = {keras.backend.standardize_dtype(variable.dtype) for variable in variables}
    return "float64" if "float64" in dtypes else "float32"
