"""The update rules as Keras optimizers, for any Keras backend."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from pydantic import TypeAdapter, ValidationError

from stepsmith import rules
from stepsmith.arrays import Array, NamedArrays
from stepsmith.errors import InputError
from stepsmith.rules import adafactor
from stepsmith.rules.base import Rule, Signal, progress_at
from stepsmith.spec.classic import AdafactorSettings
from stepsmith.spec.methods import MethodSpec

__all__ = ["Adafactor", "Adam", "LearnedOptimizer"]

_serializable = keras.saving.register_keras_serializable(package="stepsmith")


class _RuleOptimizer(keras.optimizers.Optimizer):
    """Keeps a rule's state in Keras variables. Keras's learning rate scales the rule's step."""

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
        self._slots = [
            {
                name: self.add_variable(shape, dtype=variable.dtype, name=f"{name}_of_{index}")
                for name, shape in self._rule.state_shapes([tuple(variable.shape)]).items()
            }
            for index, variable in enumerate(variables)
        ]

    def update_step(self, gradient: Array, variable: Any, learning_rate: Array) -> None:
        ops, slots = keras.ops, self._slots[self._get_variable_index(variable)]
        # The reshape makes `IndexedSlices` dense: repeated indices are summed, and all rows decay.
        gradient = ops.cast(ops.reshape(gradient, tuple(variable.shape)), variable.dtype)
        t = ops.cast(self.iterations + 1, variable.dtype)
        signal = Signal(
            [gradient], t, self._progress(t), scale=ops.cast(learning_rate, variable.dtype)
        )
        state = {name: ops.convert_to_tensor(slot) for name, slot in slots.items()}
        theta = ops.convert_to_tensor(variable)
        (theta,), state = self._rule.update(ops, self._phi(variable.dtype), state, [theta], signal)
        self.assign(variable, theta)
        for name, slot in slots.items():
            self.assign(slot, state[name])

    def _phi(self, dtype: Any) -> NamedArrays:
        return {}

    def _progress(self, t: Array) -> Array | None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **dict(self._config)}


def _unit_rate_rule(kind: str, settings: dict[str, Any]) -> Rule:
    try:
        return rules.classic_rule(kind, 1.0, settings)
    except ValidationError as error:
        detail = error.errors()[0]
        message = detail["msg"].removeprefix("Input ")
        raise InputError(f"{detail['loc'][0]} {message}; received {detail['input']!r}") from None


@_serializable
class Adam(_RuleOptimizer):
    """Adam. `options` are those of every Keras optimizer, such as `weight_decay` and `clipnorm`."""

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-6,
        bias_correction: bool = True,
        **options: Any,
    ) -> None:
        settings = {
            "beta_1": beta_1,
            "beta_2": beta_2,
            "epsilon": epsilon,
            "bias_correction": bias_correction,
        }
        super().__init__(_unit_rate_rule("adam", settings), settings, learning_rate, **options)


@_serializable
class RelativeStep(keras.optimizers.schedules.LearningRateSchedule):
    """Adafactor's own rate, as a schedule, so that Keras reports it and decays weights by it."""

    def __init__(self, multiply_by_parameter_scale: bool) -> None:
        settings = AdafactorSettings(multiply_by_parameter_scale=multiply_by_parameter_scale)
        self._rule = adafactor.Adafactor(None, settings)

    def __call__(self, step: Array) -> Array:
        return self._rule.rate(keras.ops, keras.ops.cast(step + 1, "float32"))

    def get_config(self) -> dict[str, Any]:
        return {"multiply_by_parameter_scale": self._rule.settings.multiply_by_parameter_scale}


@_serializable
class Adafactor(_RuleOptimizer):
    """Adafactor. With no rate it takes the relative step; a given rate is used as given."""

    def __init__(
        self,
        learning_rate: Any = None,
        beta_1: float = 0.0,
        beta_2: float | None = None,
        epsilon_1: float = 1e-30,
        epsilon_2: float = 1e-3,
        multiply_by_parameter_scale: bool = True,
        clipping_threshold: float | None = 1.0,
        min_dim_size_to_factor: int = 128,
        **options: Any,
    ) -> None:
        settings = {
            "beta_1": beta_1,
            "beta_2": beta_2,
            "epsilon_1": epsilon_1,
            "epsilon_2": epsilon_2,
            "multiply_by_parameter_scale": multiply_by_parameter_scale,
            "clipping_threshold": clipping_threshold,
            "min_dim_size_to_factor": min_dim_size_to_factor,
        }
        rule = _unit_rate_rule("adafactor", settings)
        if learning_rate is None:
            learning_rate = RelativeStep(multiply_by_parameter_scale)
        super().__init__(rule, settings, learning_rate, **options)


@_serializable
class LearnedOptimizer(_RuleOptimizer):
    """What `keras_optimizer` returns. φ is in its config, so a saved model needs no other file."""

    def __init__(
        self,
        method: dict[str, Any],
        phi: dict[str, Any],
        total_steps: int | None = None,
        learning_rate: Any = 1.0,
        **options: Any,
    ) -> None:
        rule = rules.rule_for(TypeAdapter(MethodSpec).validate_python(method))
        if total_steps is None and rule.needs_progress:
            raise InputError("this φ decays its rate over the run, so it needs total_steps")
        if total_steps is not None and not total_steps >= 1:
            raise InputError(f"total_steps should be at least 1; received {total_steps!r}")
        config = {"method": method, "phi": phi, "total_steps": total_steps}
        super().__init__(rule, config, learning_rate, **options)
        self.total_steps = total_steps
        self._phi_items = tuple((name, np.array(value, np.float32)) for name, value in phi.items())

    def _phi(self, dtype: Any) -> NamedArrays:
        return {name: keras.ops.cast(value, dtype) for name, value in self._phi_items}

    def _progress(self, t: Array) -> Array | None:
        return (
            None if self.total_steps is None else progress_at(keras.ops, t, float(self.total_steps))
        )
