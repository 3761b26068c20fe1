"""Every step's work. For a kernel with gradient G, and P the deflation of both its sides:

    H = P(G)        m ← β₁·m + (1 − β₁)·H        v ← β₂·v + (1 − β₂)·H²
    U = P((β₁·m + (1 − β₁)·H) / √v)
    θ ← kept·θ − size·U / RMS(U)

A vector has no P and no RMS, which leaves Adam with Nesterov's momentum.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stepsmith.core.arrays import Array, Arrays, NamedArrays, Namespace, parts_of
from stepsmith.rules.tensor_lstm.deflation import deflated
from stepsmith.rules.tensor_lstm.layout import Layout
from stepsmith.spec.tensor_lstm import Design


class Settings(NamedTuple):
    """Of this step. Each is [tensors]."""

    size: Array
    momentum_rate: Array
    kept: Array
    energy_weight: Array
    """Turns ‖U‖² into a mean; 0 for a vector."""
    least_energy: Array
    """Added to that mean, or a fading momentum would keep its speed for ever; 1 for a vector."""


def stepped(
    xp: Namespace,
    design: Design,
    settings: Settings,
    states: Sequence[NamedArrays],
    params: Arrays,
    gradients: Arrays,
    layouts: Sequence[Layout],
) -> list[Array]:
    """The new parameters. Each of `states` gets its new moments. The smallest come first."""
    after: list[Array] = []
    for part in parts_of([layout.weights for layout in layouts], xp.weights_at_once):
        is_all = part.stop - part.start == len(layouts)
        own = settings if is_all else Settings(*(each[part] for each in settings))
        after += _stepped(xp, design, own, states[part], params[part], gradients[part])
    return after


def _stepped(
    xp: Namespace,
    design: Design,
    settings: Settings,
    states: Sequence[NamedArrays],
    params: Arrays,
    gradients: Arrays,
) -> Arrays:
    h = [_shaped_as(xp, g, state["m"]) for g, state in zip(gradients, states, strict=True)]
    h = _deflated_each(xp, h, states, overwrite=False)
    m = xp.lerp_each([x["m"] for x in states], h, settings.momentum_rate, overwrite=True)
    v = xp.mean_square_each([x["v"] for x in states], h, design.square_rate)
    is_a_copy = all(map(_has_a_basis, states))
    u = xp.lerp_each(h, m, 1 - settings.momentum_rate, overwrite=is_a_copy)
    u = xp.over_root_each(u, v, design.epsilon**2)
    u = _deflated_each(xp, u, states, overwrite=True)
    energy = xp.square_sums(u) * settings.energy_weight + settings.least_energy
    for state, new_m, new_v in zip(states, m, v, strict=True):
        state["m"], state["v"] = new_m, new_v
    u = [_shaped_as(xp, x, theta) for x, theta in zip(u, params, strict=True)]
    return xp.blend_each(params, settings.kept, u, -settings.size * xp.rsqrt(energy))


def _deflated_each(
    xp: Namespace, arrays: Arrays, states: Sequence[NamedArrays], overwrite: bool
) -> list[Array]:
    pairs = list(zip(arrays, states, strict=True))
    rows = [(x, state.get("left"), state.get("right")) for x, state in pairs if _has_a_basis(state)]
    results = iter(xp.each(deflated, rows, overwrite))
    return [next(results) if _has_a_basis(state) else x for x, state in pairs]


def _has_a_basis(state: NamedArrays) -> bool:
    return "left" in state or "right" in state


def _shaped_as(xp: Namespace, x: Array, like: Array) -> Array:
    return x if x.shape == like.shape else xp.reshape(x, tuple(like.shape))
