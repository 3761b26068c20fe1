"""An update rule inside a Keras optimizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Shape
from stepsmith.core.rule import Rule, Signal, TensorOptions
from stepsmith.errors import InputError
from stepsmith.frameworks import stacks
from stepsmith.frameworks.keras_backend import Update, tensor_of
from stepsmith.frameworks.rounding import DROPPED_BITS, rounded_bits


@dataclass(frozen=True)
class _Layout:
    """Of a variable, with the axis along which it is a stack."""

    shape: Shape
    axis: int | None

    def __post_init__(self) -> None:
        stacks.check_stack_axis(self.axis, self.shape)

    def state_shapes(self, rule: Rule) -> dict[str, Shape]:
        if 0 in self.shape:
            return {}
        piece = list(self.shape)
        count = None if self.axis is None else piece.pop(self.axis)
        return stacks.state_shapes(rule, tuple(piece), count)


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
        self._rule, self._update = rule, Update(rule)
        self._has_stepped = False
        self._config = tuple(config.items())  # Keras would wrap and track a dictionary

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        for variable in variables:
            if _dtype_of(variable).startswith("complex"):
                raise InputError(
                    f"complex variables such as {variable.name!r} are not supported; "
                    "keep them as pairs of real ones"
                )
        axes = self._stack_axes(variables)
        self._layouts = list(map(_Layout, (tuple(each.shape) for each in variables), axes))
        super().build(variables)
        # Half precision can neither count steps nor hold squared gradients.
        self._dtype = "float64" if "float64" in map(_dtype_of, variables) else "float32"
        self._add_slots()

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
        ops, dtype, self._has_stepped = keras.ops, self._dtype, True
        moving = [
            (gradient, variable, self._get_variable_index(variable))
            for gradient, variable in zip(gradients, variables, strict=True)
            if 0 not in tuple(variable.shape)
        ]
        if not moving:
            return []
        before = [self._pieces(*each) for each in moving]
        t, scale = ops.cast(self.iterations + 1, dtype), ops.cast(learning_rate, dtype)
        signal = Signal((), t, self._total_steps(dtype), scale=scale)
        results = self._update(self._phi(dtype), before, signal)
        values = []
        for (_, variable, index), old, (after, state) in zip(moving, before, results, strict=True):
            value = ops.stack(after, self._layouts[index].axis) if old.is_stack else after[0]
            values.append((variable, _rounded(value, _dtype_of(variable), t)))
            values += [(slot, state[name]) for name, slot in self._slots[index].items()]
        return values

    def _pieces(self, gradient: Array, variable: Any, index: int) -> stacks.Pieces:
        ops, axis = keras.ops, self._layouts[index].axis

        def split(tensor: Array) -> Sequence[Array]:
            tensor = ops.cast(tensor, self._dtype)
            return [tensor] if axis is None else ops.unstack(tensor, axis=axis)

        # The reshape makes `IndexedSlices` dense: repeated indices are summed, and all rows decay.
        dense = ops.reshape(gradient, tuple(variable.shape))
        state = {name: tensor_of(slot) for name, slot in self._slots[index].items()}
        tensors = split(tensor_of(variable))
        return stacks.Pieces(
            tensors, split(dense), state, axis is not None, self._options(variable)
        )

    def _add_slots(self) -> None:
        self._slots = [
            {
                name: self.add_variable(shape, dtype=self._dtype, name=f"{name}_of_{index}")
                for name, shape in layout.state_shapes(self._rule).items()
            }
            for index, layout in enumerate(self._layouts)
        ]

    def _change_rule(self, rule: Rule) -> None:
        """The state begins anew. A step that was already compiled would keep the old variables."""
        for slots in self._slots:
            for slot in slots.values():
                self._tracker.untrack(slot)
        self._rule, self._update = rule, Update(rule)
        self._add_slots()

    def _stack_axes(self, variables: Sequence[Any]) -> list[int | None]:
        return [None] * len(variables)

    def _phi(self, dtype: str) -> NamedArrays:
        return {}

    def _total_steps(self, dtype: str) -> Array | None:
        return None

    def _options(self, variable: Any) -> TensorOptions:
        return TensorOptions()


def _dtype_of(variable: Any) -> str:
    return str(keras.backend.standardize_dtype(variable.dtype))


def _rounded(value: Array, dtype: str, step: Array) -> Array:
    if dtype not in DROPPED_BITS:
        return value
    ops = keras.ops
    flat = ops.reshape(ops.cast(value, "float32"), (-1,))
    bits = rounded_bits(ops, ops.view(flat, "int32"), ops.cast(step, "int32"), DROPPED_BITS[dtype])
    return ops.reshape(ops.where(ops.isnan(flat), flat, ops.view(bits, "float32")), value.shape)
