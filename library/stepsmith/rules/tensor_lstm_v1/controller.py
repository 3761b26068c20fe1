"""What `tensor_lstm_v1` reads of each tensor, and how it turns that into a step.

All tensors are handled at once: every array here is [tensors], or [rows, tensors].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace
from stepsmith.core.rule import Signal
from stepsmith.rules.base import progress_at
from stepsmith.rules.coordinatewise import lstm_step

BETA_2 = 0.98
DIRECTIONS = ("adam", "gradient", "factored", "orthogonal")

DESIGN = {
    "matrix_size": -3.9,
    "vector_size": -3.8,
    "horizon_power": -0.1,
    "weight_power": 0.25,
    "warm_up": -4.5,
    "matrix_momentum": -2.0,
    "vector_momentum": -1.5,
    "matrix_adam": -3.6,
    "matrix_gradient": -3.0,
    "matrix_factored": -4.0,
    "vector_gradient": -0.8,
    "decay": -2.0,
    "sparsity_power": 1.05,
    "fall_power": 1.0,
}
"""The untrained rule. Most are logarithms or logits."""

_FEATURES = 20
_OUTPUTS = 7
_REACH = 3.0
"""The learned part moves each logarithm and logit by at most this."""
_SIZE_REACH = 1.25
"""Less for the size: large steps grow θ, and on unfamiliar models that can feed back."""
_LSTM_SCALE = 0.25
"""φ's LSTM weights have unit variance, so that one σ and one rate suit all of φ."""
_TYPICAL_STEPS = 300
_LONGEST_KNOWN_RUN = 3000.0
_LONG_RUN_POWER = 0.3
"""Past the runs that the design was tuned on, steps shrink as this power of the run's length."""
_TYPICAL_SIDE = 64
_CROWDED_SPARSITY = 1.8
_LAST_RATE = 0.005
_TINY = 1e-30
_SMOOTHING = 0.1


class Sums(NamedTuple):
    """Over each tensor's coordinates. m is the momentum before this step."""

    g: Array
    g_g: Array
    g_m: Array
    m_m: Array
    root_v: Array
    theta_theta: Array
    used: Array
    """Along the longer side, the rows with any gradient: few, for an embedding."""


class Choice(NamedTuple):
    """For one tensor. The first four multiply their directions, step size included."""

    adam: Array
    gradient: Array
    factored: Array
    orthogonal: Array
    momentum_rate: Array
    """1 − β₁"""
    kept: Array
    """Of θ, after weight decay."""


class _Memory(NamedTuple):
    """A tensor's state beside the LSTM's. The first six are moving averages."""

    weight: Array
    """Of ones, at β₂: the bias correction."""
    v: Array
    cosine: Array
    signal: Array
    balance: Array
    used: Array
    peak_v: Array
    log_theta: Array
    """Of θ's RMS times the root of its longer side: near 0 for the usual starts."""
    first_theta: Array
    adam: Array
    gradient: Array
    factored: Array
    orthogonal: Array
    momentum: Array


def memory_size(hidden: int) -> int:
    return 2 * hidden + len(_Memory._fields)


def initial_phi(rng: np.random.Generator, hidden: int) -> NamedArrays:
    """The output is zero, so the untrained rule is exactly the design."""
    return {
        "design": np.array(list(DESIGN.values())),
        "lstm/kernel": rng.normal(size=(4 * hidden, _FEATURES + hidden)),
        "lstm/bias": np.repeat([0.0, 2.0, 0.0, 0.0], hidden)[:, None],  # start by remembering
        "output/kernel": np.zeros((_OUTPUTS, _FEATURES + hidden)),
    }


def steer(
    xp: Namespace,
    phi: NamedArrays,
    memory: Array,
    sums: Sums,
    shapes: Sequence[tuple[int, int]],
    signal: Signal,
) -> tuple[list[Choice], Array]:
    hidden = phi["lstm/bias"].shape[0] // 4
    h, c, rest = xp.split(memory, [hidden, 2 * hidden], 0)
    short, long = np.sort(shapes).T
    is_matrix = xp.array(1.0 * (short > 1), memory.dtype)
    features, known = _features(xp, _Memory(*xp.unstack(rest)), sums, shapes, signal)
    h, c = lstm_step(xp, _LSTM_SCALE * phi["lstm/kernel"], phi["lstm/bias"], [features], h, c)
    outputs = xp.matmul(phi["output/kernel"], xp.concatenate([features, h], 0))
    reach = xp.array([[_SIZE_REACH]] + [[_REACH]] * (_OUTPUTS - 1), memory.dtype)
    size, momentum, decay, *mix = xp.unstack(reach * xp.tanh(outputs / reach))
    # A sparse table grows with its steps, and its steps with it: φ may only make those smaller.
    sparsity = _sparsity(xp, known)
    size -= xp.minimum(sparsity, 1.0) * xp.maximum(size, 0.0)

    design = dict(zip(DESIGN, xp.unstack(phi["design"]), strict=True))

    def by_kind(name: str) -> Array:
        return is_matrix * design[f"matrix_{name}"] + (1 - is_matrix) * design[f"vector_{name}"]

    t, total = signal.step, signal.total_steps
    warm_up = xp.minimum(t / (total * xp.sigmoid(design["warm_up"])), 1.0)
    fall = xp.exp(design["fall_power"] * xp.log(1 - progress_at(xp, t, total)))
    schedule = warm_up * xp.maximum(fall, _LAST_RATE) * signal.scale
    known_steps = xp.minimum(total, _LONGEST_KNOWN_RUN)
    size += by_kind("size") + design["horizon_power"] * xp.log(known_steps / _TYPICAL_STEPS)
    size -= _LONG_RUN_POWER * xp.log(total / known_steps)
    by_side = xp.array(-0.5 * np.log(long / _TYPICAL_SIDE), memory.dtype)  # 1/√fan-in
    # An embedding's rows are no fan-in. Its sparsity takes that factor back, and little more.
    by_use = design["sparsity_power"] * sparsity
    by_shape = xp.minimum(by_side + by_use, xp.maximum(by_side, 0.0) + 0.5)
    # The orthogonal direction puts its whole norm on the rows in use, however few they are.
    by_shape -= 0.5 * xp.maximum(sparsity - _CROWDED_SPARSITY, 0.0)
    size += is_matrix * (by_shape + design["weight_power"] * known.log_theta)
    size = xp.exp(size) * schedule
    shares = [
        xp.exp(mix[0] + is_matrix * design["matrix_adam"]),
        xp.exp(mix[1] + by_kind("gradient")),
        xp.exp(mix[2] + design["matrix_factored"]) * is_matrix,
        xp.exp(mix[3]) * is_matrix,
    ]
    whole = sum(shares[1:], shares[0])
    adam, gradient, factored, orthogonal = (share / whole for share in shares)
    rate = xp.sigmoid(momentum + by_kind("momentum"))
    over_root_v = size * xp.sqrt(known.weight)  # v's bias correction
    choices = Choice(
        adam * over_root_v,
        gradient * over_root_v,
        factored * over_root_v,
        orthogonal * size,
        rate,
        1 - schedule * (xp.exp(decay + is_matrix * design["decay"]) - 1) / xp.maximum(total, 100.0),
    )
    known = known._replace(
        adam=adam, gradient=gradient, factored=factored, orthogonal=orthogonal, momentum=1 - rate
    )
    memory = xp.concatenate([h, c, xp.stack(known, 0)], 0)
    return [Choice(*each) for each in zip(*map(xp.unstack, choices), strict=True)], memory


def _features(
    xp: Namespace, old: _Memory, sums: Sums, shapes: Sequence[tuple[int, int]], signal: Signal
) -> tuple[Array, _Memory]:
    """[features, tensors], each within ±2 and blind to the scale of the loss."""
    dtype = sums.g.dtype
    short, long = np.sort(shapes).T
    count = xp.array(1.0 * short * long, dtype)

    def log_ratio(a: Array, b: Array) -> Array:
        return xp.log(a + _TINY) - xp.log(b + _TINY)

    def smoothed(average: Array, value: Array) -> Array:
        return average + _SMOOTHING * (value - average)

    weight = BETA_2 * old.weight + (1 - BETA_2)
    v = BETA_2 * old.v + (1 - BETA_2) * sums.g_g
    v_hat = v / weight
    is_first = xp.maximum(1 - 1e3 * old.weight, 0.0)
    log_theta = 0.5 * xp.log(sums.theta_theta * xp.array(1.0 / short, dtype) + 0.1)
    known = old._replace(
        weight=weight,
        v=v,
        cosine=smoothed(
            old.cosine, sums.g_m / (xp.sqrt(sums.g_g + _TINY) * xp.sqrt(sums.m_m + _TINY))
        ),
        signal=smoothed(
            old.signal, sums.m_m * (1 + old.momentum) / (1 - old.momentum) / (v_hat + _TINY)
        ),
        balance=smoothed(old.balance, sums.g * sums.g / (sums.g_g + _TINY)),
        used=BETA_2 * old.used + (1 - BETA_2) * sums.used / xp.array(1.0 * long, dtype),
        log_theta=log_theta,
        peak_v=xp.maximum(old.peak_v, v_hat),
        first_theta=old.first_theta + is_first * log_theta,
    )
    moving = xp.stack(
        [
            5 * known.cosine,
            xp.log(known.signal + 0.1),
            0.5 * log_ratio(v_hat, known.peak_v) + 0.5,
            log_theta - known.first_theta,
        ],
        0,
    )
    own = xp.stack(
        [
            0.5 * log_ratio(sums.g_g, v_hat),
            log_ratio(sums.root_v * sums.root_v, count * v) + 0.5,
            log_theta - 0.5,
            _sparsity(xp, known),
            1 / (1 + 1e4 * known.balance),
        ],
        0,
    )
    is_matrix = 1.0 * (short > 1)
    to_mean = np.outer(is_matrix + 1e-6, np.ones(len(shapes))) / (is_matrix + 1e-6).sum()
    moving = xp.clip(moving, -2.0, 2.0)
    fixed = [
        is_matrix,
        1 - is_matrix,
        is_matrix * np.log(short / 24) / 1.5,
        np.log(long / _TYPICAL_SIDE) / 1.5,
    ]
    t, total = signal.step, signal.total_steps
    progress = progress_at(xp, t, total)
    time = xp.stack(
        [2 * progress - 1, xp.exp(-8 * progress), xp.log(total / _TYPICAL_STEPS) / 1.5], 0
    )
    features = xp.concatenate(
        [
            moving,
            xp.matmul(moving, xp.array(to_mean, dtype)),
            own,
            xp.array(np.clip(fixed, -1.5, 1.5), dtype),
            xp.clip(xp.reshape(time, (-1, 1)), -1.0, 1.0) * xp.ones((1, len(shapes)), dtype),
        ],
        0,
    )
    return xp.clip(features, -2.0, 2.0), known


def _sparsity(xp: Namespace, known: _Memory) -> Array:
    """−log of the share of rows that a batch uses, up to a thousandth."""
    return -xp.log(known.used / known.weight + 1e-3)


def readings(xp: Namespace, memory: Array) -> NamedArrays:
    """Means over these tensors of the last step's mix and β₁."""
    known = _Memory(*xp.unstack(xp.mean(memory, [1]))[-len(_Memory._fields) :])
    return {f"mix_{name}": getattr(known, name) for name in DIRECTIONS} | {
        "momentum": known.momentum
    }
