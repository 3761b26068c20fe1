"""The update rules as Keras optimizers, for any Keras backend."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import keras
import numpy as np
from keras.optimizers.schedules import LearningRateSchedule
from pydantic import ValidationError

from stepsmith import rules
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.rule import Rule, TensorOptions
from stepsmith.errors import InputError
from stepsmith.formats.upgrades import upgraded_method
from stepsmith.frameworks import notices
from stepsmith.frameworks.exported import ExportedPhi
from stepsmith.frameworks.keras_rule import RuleOptimizer
from stepsmith.frameworks.stored_phi import phi_of_a_state
from stepsmith.rules import adafactor
from stepsmith.spec.classic import AdafactorSettings

__all__ = ["Adafactor", "Adam", "LearnedOptimizer"]

_serializable = keras.saving.register_keras_serializable(package="stepsmith")
_SAMPLED_STEPS = (0, 10, 100, 1000, 10_000)  # One of these is near the peak of a usual schedule.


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
class RelativeStep(LearningRateSchedule):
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
        total_steps: Epochs × batches, if that is known. It overrides that of loaded weights. To
            train on, raise the attribute of this name.
        learning_rate: Multiplies φ's steps.
        stack_axes: For variables that stack separate tensors, such as experts: a regular expression
            that is found in their `path`, and the axis, as in `{"experts/kernel": 0}`.
        is_untrained: Whether φ is from `untrained()`. A state of 0.1.0 holds no φ, and then goes on
            with that release's untrained one.
        **options: Those of every Keras optimizer, such as `weight_decay` and `clipnorm`.
    """

    def __init__(
        self,
        method: dict[str, Any],
        phi: dict[str, Any],
        total_steps: int | None = None,
        learning_rate: Any = 1.0,
        stack_axes: Mapping[str, int] | None = None,
        is_untrained: bool = False,
        **options: Any,
    ) -> None:
        exported = ExportedPhi(method, phi, is_untrained)
        super().__init__(exported.rule, {}, learning_rate, **options)
        self._exported = exported
        self._stack_patterns = tuple((stack_axes or {}).items())
        # A variable, so that a compiled step sees a change; 0 stands for none. "int" is int64 in
        # TensorFlow, which keeps int32 variables on the host, where a GPU's step cannot read them.
        self._horizon_key = str(len(self.variables))
        self._horizon = self.add_variable((), dtype="int", name="total_steps")
        self._plan_for(total_steps)
        self._is_scheduled = isinstance(learning_rate, LearningRateSchedule)
        if self._is_scheduled:
            notices.warn_of_a_schedule("learning_rate", exported)
        self._rate_watch = notices.RateWatch("learning_rate")
        self._watch(learning_rate)

    @property
    def learning_rate(self) -> Any:
        return super().learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        """Callbacks such as `LearningRateScheduler` set it."""
        keras.optimizers.Optimizer.learning_rate.fset(self, rate)
        self._watch(rate)

    @property
    def total_steps(self) -> int | None:
        return int(self._horizon.numpy()) or None

    @total_steps.setter
    def total_steps(self, steps: int | None) -> None:
        self._plan_for(steps)

    def get_config(self) -> dict[str, Any]:
        own = {"total_steps": self.total_steps, "stack_axes": dict(self._stack_patterns)}
        return {**super().get_config(), **self._exported.document(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        config["method"] = upgraded_method(config["method"], config.pop("spec_version", 1))
        return super().from_config(config, custom_objects)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["phi"] = np.frombuffer(self._exported.to_json().encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        saved = {key: store[key] for key in store.keys()}  # noqa: SIM118 (a store is no mapping)
        phi = saved.pop("phi", None)
        horizon = np.asarray(saved.get(self._horizon_key, ()))
        if phi is None and (horizon.ndim or horizon.dtype.kind != "i"):
            notices.warn("these weights came with another optimizer's state, which is not loaded")
            return
        if self.built:  # Otherwise Keras loads no state, and says so.
            stored = None if phi is None else np.asarray(phi).tobytes().decode()
            self._go_on_with(phi_of_a_state(stored, self._exported))
        super().load_own_variables(saved)
        if self._given_steps:
            self._horizon.assign(self._given_steps)

    def _watch(self, rate: Any) -> None:
        if isinstance(rate, LearningRateSchedule):
            rate = max(float(rate(step)) for step in _SAMPLED_STEPS)
        if isinstance(rate, Real):
            self._rate_watch.see(float(rate))

    def _plan_for(self, steps: int | None) -> None:
        """Apart from the setter, which TensorFlow skips when the value is the present one."""
        self._given_steps = self._exported.checked_steps(steps)
        self._horizon.assign(self._given_steps or 0)

    def _go_on_with(self, exported: ExportedPhi) -> None:
        if exported is self._exported:
            return
        if self._has_stepped:
            raise InputError(
                "this state needs another φ than the one that this optimizer has stepped with; "
                "compile with a new optimizer, and build it before loading"
            )
        self._exported = exported
        self._change_rule(exported.rule)

    def _stack_axes(self, variables: Sequence[Any]) -> list[int | None]:
        paths = [getattr(variable, "path", variable.name) for variable in variables]
        axes: dict[str, int] = {}
        for pattern, axis in self._stack_patterns:
            if not (found := [path for path in paths if re.search(pattern, path)]):
                raise InputError(f"stack_axes names {pattern!r}, which is in no variable's path")
            axes |= dict.fromkeys(found, axis)
        return [axes.get(path) for path in paths]

    def _phi(self, dtype: str) -> NamedArrays:
        return {name: keras.ops.array(x, dtype) for name, x in self._exported.arrays.items()}

    def _total_steps(self, dtype: str) -> Array:
        if not self._exported.plans_its_run(self._is_scheduled):
            return keras.ops.zeros((), dtype)
        # Keras counts updates, and the user batches. A run that has a length has at least one.
        batches = keras.ops.cast(self._horizon, dtype)
        updates = batches / (self.gradient_accumulation_steps or 1)
        return keras.ops.maximum(updates, keras.ops.minimum(batches, 1.0))

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Keras decays by its learning rate, which is 1 here. `_options` leaves it to φ's."""

    def _options(self, variable: Any) -> TensorOptions:
        is_decayed = self.weight_decay and self._use_weight_decay(variable)
        return TensorOptions(weight_decay=self.weight_decay if is_decayed else 0.0)
