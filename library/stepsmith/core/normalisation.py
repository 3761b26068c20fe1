"""Conditional layer normalisation, shared by the Keras layer and the few-shot networks."""

from collections.abc import Sequence

from stepsmith.core.arrays import Array, Namespace


def layer_norm(
    xp: Namespace,
    x: Array,
    axes: Sequence[int],
    gamma: Array | None,
    beta: Array | None,
    epsilon: float,
) -> Array:
    """Without β nothing is centred, which is RMS normalisation; without γ nothing is scaled."""
    if beta is not None:
        x = x - xp.mean(x, axes, keepdims=True)
    if gamma is not None:
        x = x * (gamma / xp.sqrt(xp.mean(x * x, axes, keepdims=True) + epsilon))
    return x if beta is None else x + beta


def conditioned(xp: Namespace, base: Array, kernel: Array, z: Array) -> Array:
    """γ₀ + W z, or β₀ + W z. z is [..., features] and the kernel is [features, units]."""
    return base + xp.matmul(z, kernel)
