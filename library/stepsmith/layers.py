"""Keras layers, for any Keras backend."""

from collections.abc import Sequence
from typing import Any

import keras

from stepsmith.core.arrays import Array
from stepsmith.core.normalisation import conditioned, layer_norm
from stepsmith.errors import InputError


@keras.saving.register_keras_serializable(package="stepsmith")
class ConditionalLayerNorm(keras.layers.Layer):
    """Layer normalisation whose γ and β can depend on a condition z.

    Call it on `x`, or on `[x, z]` with z of shape [batch, features]. Then γ = γ₀ + W_γ z and β = β₀
    + W_β z. Both W start at zero, so it starts as plain layer normalisation.

    Args:
        center: Subtract the mean, and add β. Without it, this is RMS normalisation.
        scale: Divide by the root of the mean square, and multiply by γ.
        epsilon: Added under that root.
        hidden_units: If given, the condition is first projected to this size.
        hidden_activation: The activation of that projection.
        axis: The axis or axes to normalise over.
        **options: Those of every Keras layer, such as `name` and `dtype`.
    """

    def __init__(
        self,
        center: bool = True,
        scale: bool = True,
        epsilon: float = 1e-12,
        hidden_units: int | None = None,
        hidden_activation: Any = "linear",
        axis: int | Sequence[int] = -1,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.center, self.scale, self.epsilon, self.axis = center, scale, epsilon, axis
        self.hidden_units = hidden_units
        self.hidden_activation = keras.activations.get(hidden_activation)
        self.supports_masking = True
        self.autocast = False  # ε and the squares underflow and overflow in half precision

    def build(self, input_shape: Any) -> None:
        x_shape, z_shape = _x_and_condition(input_shape, _is_pair_of_shapes(input_shape))
        rank = len(x_shape)
        axes = [self.axis] if isinstance(self.axis, int) else self.axis
        self._axes = sorted({axis % rank for axis in axes})
        if any(not -rank <= axis < rank for axis in axes) or 0 in self._axes:
            raise InputError(f"axis should name axes of x after the batch; received {self.axis}")
        if None in (sizes := [x_shape[axis] for axis in self._axes]):
            raise InputError(f"the normalised axes need known sizes; x has shape {x_shape}")
        if z_shape is not None and len(z_shape) != 2:
            raise InputError(f"the condition should be [batch, features]; received shape {z_shape}")
        self._broadcast_shape = tuple(x_shape[a] if a in self._axes else 1 for a in range(1, rank))

        z_size = z_shape and (self.hidden_units or z_shape[-1])
        self.projection = None
        if z_shape and self.hidden_units:
            self.projection = keras.layers.Dense(
                self.hidden_units, self.hidden_activation, use_bias=False, dtype=self.variable_dtype
            )
            self.projection.build(z_shape)
        self.gamma, self.gamma_kernel = self._affine("gamma", "ones", self.scale, sizes, z_size)
        self.beta, self.beta_kernel = self._affine("beta", "zeros", self.center, sizes, z_size)

    def _affine(
        self, name: str, start: str, wanted: bool, sizes: list[int], z_size: int | None
    ) -> tuple[Any, Any]:
        if not wanted:
            return None, None
        base = self.add_weight(tuple(sizes), start, name=name, autocast=False)
        if not z_size:
            return base, None
        return base, self.add_weight(
            (z_size, *sizes), "zeros", name=f"{name}_kernel", autocast=False
        )

    def call(self, inputs: Any) -> Array:
        ops = keras.ops
        x, z = _x_and_condition(inputs, isinstance(inputs, list | tuple))
        if z is not None:
            z = ops.cast(z, self.variable_dtype)
            z = z if self.projection is None else self.projection(z)
        gamma = self._for_each_example(self.gamma, self.gamma_kernel, z)
        beta = self._for_each_example(self.beta, self.beta_kernel, z)
        y = layer_norm(ops, ops.cast(x, self.variable_dtype), self._axes, gamma, beta, self.epsilon)
        return ops.cast(y, self.compute_dtype)

    def _for_each_example(self, base: Any, kernel: Any, z: Array | None) -> Array | None:
        """γ or β, shaped to broadcast over the axes that are not normalised."""
        if base is None:
            return None
        ops = keras.ops
        value = ops.reshape(base, (1, -1))
        if z is not None:
            if kernel is None:
                raise InputError("this layer was built without a condition, and cannot take one")
            value = conditioned(ops, value, ops.reshape(kernel, (kernel.shape[0], -1)), z)
        return ops.reshape(value, (-1, *self._broadcast_shape))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return _x_and_condition(input_shape, _is_pair_of_shapes(input_shape))[0]

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return _x_and_condition(previous_mask, isinstance(previous_mask, list | tuple))[0]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "center": self.center,
            "scale": self.scale,
            "epsilon": self.epsilon,
            "hidden_units": self.hidden_units,
            "hidden_activation": keras.activations.serialize(self.hidden_activation),
            "axis": self.axis,
        }


def _is_pair_of_shapes(shape: Any) -> bool:
    return isinstance(shape[0], list | tuple)


def _x_and_condition(given: Any, is_pair: bool) -> tuple[Any, Any]:
    if not is_pair:
        return given, None
    if len(given) != 2:
        raise InputError(f"expected x or [x, condition]; received {len(given)} inputs")
    return given[0], given[1]
