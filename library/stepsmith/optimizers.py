"""The update rules as Keras optimizers, for any Keras backend."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from pydantic import ValidationError

from stepsmith import rules
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.rule import Rule
from stepsmith.errors import InputError
from stepsmith.frameworks.exported import checked_steps, decayed, exported_rule
from stepsmith.frameworks.keras_rule import RuleOptimizer
from stepsmith.rules import adafactor
from stepsmith.spec.classic import AdafactorSettings

__all__ = ["Adafactor", "Adam", "LearnedOptimizer"]

_serializable = keras.saving.register_keras_serializable(package="stepsmith")


def _unit_rate_rule(kind: str, settings: dict[str, Any]) -> Rule:
    try:
        return rules.classic_rule(kind, 1.0, settings)
    except ValidationError as error:
        detail = error.errors()[0]
        message = detail["msg"].removeprefix("Input ")
        raise InputError(f"{detail['loc'][0]} {message}; received {detail['input']!r}") from None


@_serializable
class Adam(RuleOptimizer):
    """Adam (Kingma and Ba, 2015).

    Args:
        learning_rate: A number, or a Keras schedule.
        beta_1: The decay of the momentum.
        beta_2: The decay of the second moment.
        epsilon: Added to the root of the corrected second moment.
        bias_correction: Whether the moments are corrected for starting at zero.
        **options: Those of every Keras optimizer, such as `weight_decay` and `clipnorm`.
    """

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
class Adafactor(RuleOptimizer):
    """Adafactor (Shazeer and Stern, 2018).

    Args:
        learning_rate: A number or a Keras schedule, used as it is given. `None` is the paper's
            relative step.
        beta_1: The decay of the momentum. With 0, none is kept.
        beta_2: The decay of the second moment. `None` is the paper's schedule, 1 − t^−0.8.
        epsilon_1: Added to the squared gradient.
        epsilon_2: The least parameter scale.
        multiply_by_parameter_scale: Whether steps are relative to the tensor's RMS.
        clipping_threshold: An upper bound on a step's RMS before the rate, or `None`.
        min_dim_size_to_factor: A second moment is factored if two axes are this long.
        **options: Those of every Keras optimizer, such as `weight_decay` and `clipnorm`.
    """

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
class LearnedOptimizer(RuleOptimizer):
    """What `keras_optimizer` returns. φ is in its config, so a saved model needs no other file.

    Args:
        method: The `method` section of φ's spec.
        phi: Its arrays by name, as lists.
        total_steps: Epochs × batches. To train on, raise the attribute of this name.
        learning_rate: Multiplies φ's steps.
        **options: Those of every Keras optimizer, such as `weight_decay` and `clipnorm`.
    """

    def __init__(
        self,
        method: dict[str, Any],
        phi: dict[str, Any],
        total_steps: int | None = None,
        learning_rate: Any = 1.0,
        **options: Any,
    ) -> None:
        rule = exported_rule(method, total_steps)
        super().__init__(rule, {"method": method, "phi": phi}, learning_rate, **options)
        self._phi_items = tuple((name, np.array(value, np.float32)) for name, value in phi.items())
        # A variable, so that a compiled step sees a change; 0 stands for none. "int" is int64 in
        # TensorFlow, which keeps int32 variables on the host, where a GPU's step cannot read them.
        self._horizon = self.add_variable((), dtype="int", name="total_steps")
        self._horizon.assign(total_steps or 0)

    @property
    def total_steps(self) -> int | None:
        return int(self._horizon.numpy()) or None

    @total_steps.setter
    def total_steps(self, steps: int) -> None:
        self._horizon.assign(checked_steps(steps))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "total_steps": self.total_steps}

    def _phi(self, dtype: str) -> NamedArrays:
        return {name: keras.ops.array(value, dtype) for name, value in self._phi_items}

    def _total_steps(self, dtype: str) -> Array:
        # Keras counts updates, and the user batches.
        updates = keras.ops.cast(self._horizon, dtype) / (self.gradient_accumulation_steps or 1)
        return keras.ops.maximum(updates, 1.0)

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Keras decays by its learning rate, which is 1 here. `_decayed` uses φ's own."""

    def _decayed(self, variable: Any, before: Array, after: Array) -> Array:
        if self.weight_decay and self._use_weight_decay(variable):
            return decayed(keras.ops, before, after, self.weight_decay)
        return after
