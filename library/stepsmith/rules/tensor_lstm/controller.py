"""The LSTM: what it reads of each tensor at a review, and how it bends the design.

All tensors are handled at once: every array here is [tensors], or [rows, tensors].
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace
from stepsmith.rules.coordinatewise import lstm_step
from stepsmith.rules.tensor_lstm import sizes
from stepsmith.rules.tensor_lstm.sizes import Shapes
from stepsmith.rules.tensor_lstm.start import Start
from stepsmith.rules.tensor_lstm.timing import relative_length, time_features
from stepsmith.spec.tensor_lstm import Design

_FEATURES, _OUTPUTS = 20, 3


class Sums(NamedTuple):
    """Over a kernel's coordinates; 0 for a vector. h is the deflated gradient."""

    h_h: Array
    m_m: Array
    theta_theta: Array
    h_m: Array
    v: Array


class Choice(NamedTuple):
    """What holds for a tensor until its next review."""

    size: Array
    momentum_rate: Array
    """1 − β₁"""
    decay: Array
    """At the peak of a typical run."""
    energy_weight: Array
    least_energy: Array
    """These two are for `step.Settings`, and never change."""


class Averages(NamedTuple):
    born: Array
    """The tensor's first step, or 0 before it."""
    agreement: Array
    """The cosine of gradient and momentum. It is negative where steps overshoot."""
    signal: Array
    """The logarithm of the momentum's energy, over what noise alone would give it."""
    peak: Array
    """The second moment's highest sum."""


class Memory(NamedTuple):
    """A tensor's state beside its moments and bases. It is stored as one vector, in this order."""

    choice: Choice
    averages: Averages
    start: Start
    h: Array
    c: Array

    @staticmethod
    def length(hidden: int) -> int:
        return sum(len(part._fields) for part in (Choice, Averages, Start)) + 2 * hidden

    @classmethod
    def of(cls, xp: Namespace, table: Array) -> "Memory":
        named = cls.length(0)
        scalars, h, c = xp.split(table, [named, (named + table.shape[0]) // 2], 0)
        rows = iter(xp.unstack(scalars))

        def take(part: Any) -> Any:
            return part._make(islice(rows, len(part._fields)))

        return cls(take(Choice), take(Averages), take(Start), h, c)

    def table(self, xp: Namespace) -> Array:
        scalars = xp.stack([*self.choice, *self.averages, *self.start], 0)
        return xp.concatenate([scalars, self.h, self.c], 0)


def initial_phi(rng: np.random.Generator, hidden: int) -> NamedArrays:
    """The output is zero, so the untrained rule is exactly the design.

    The LSTM's weights have unit variance, so that one σ and one outer rate suit all of φ.
    """
    return {
        "lstm/kernel": rng.normal(size=(4 * hidden, _FEATURES + hidden)),
        "lstm/bias": np.repeat([0.0, 1.0, 0.0, 0.0], hidden)[:, None],  # Start by remembering.
        "output/kernel": np.zeros((_OUTPUTS, _FEATURES + hidden)),
    }


def steer(
    xp: Namespace,
    design: Design,
    phi: NamedArrays,
    old: Memory,
    shapes: Shapes,
    sums: Sums,
    t: Array,
    total: Array,
) -> Memory:
    averages = _averaged(xp, design, old, sums, t)
    scale = xp.sqrt(sums.theta_theta / (shapes.short * shapes.long) + design.tiny)
    features = _features(xp, design, shapes, old.start, averages, sums, scale, t, total)
    kernel = phi["lstm/kernel"] * phi["lstm/kernel"].shape[1] ** -0.5
    h, c = lstm_step(xp, kernel, phi["lstm/bias"], [features], old.h, old.c)
    outputs = xp.matmul(phi["output/kernel"], xp.concatenate([features, h], 0))
    size, odds, decay = xp.unstack(xp.exp(design.reach * xp.tanh(outputs / design.reach)))

    is_kernel = shapes.is_kernel > 0
    length = relative_length(xp.scalars, design, t, total)
    size = size * sizes.designed_size(xp, design, shapes, old.start, length)
    decay = decay * sizes.designed_decay(xp, design, shapes, old.start, size, scale)
    rate = xp.where(is_kernel, design.momentum_rate, design.vector_momentum_rate + 0 * size)
    odds = odds * rate / (1 - rate)
    # A vector's second moment starts at zero, and only a kernel's step is normalised.
    correction = xp.sqrt(1 - (1 - design.square_rate) ** (t + 1 - averages.born))
    # Few of a table's rows move at once, and they must not take the whole kernel's step.
    table = old.start.table
    least_direction = (1 - table) * design.least_direction + table * design.least_table_direction
    choice = Choice(
        size=xp.where(is_kernel, size, size * correction),
        momentum_rate=odds / (1 + odds),
        decay=decay,
        energy_weight=shapes.is_kernel / (shapes.short * shapes.long),
        least_energy=xp.where(is_kernel, least_direction**2, 1.0),
    )
    return Memory(choice, averages, old.start, h, c)


def _averaged(xp: Namespace, design: Design, memory: Memory, sums: Sums, t: Array) -> Averages:
    old, rate = memory.averages, memory.choice.momentum_rate
    is_new = old.born == 0

    def smoothed(average: Array, value: Array) -> Array:
        return average + design.feature_rate * (value - average)

    cosine = sums.h_m * xp.rsqrt(sums.h_h + design.tiny) * xp.rsqrt(sums.m_m + design.tiny)
    v = sums.v / (1 - (1 - design.square_rate) ** (t - old.born) + design.tiny)
    signal = xp.log((sums.m_m * (2 - rate) + design.tiny) / (v * rate + design.tiny))
    return Averages(
        born=xp.where(is_new, t + old.born, old.born),
        agreement=smoothed(old.agreement, cosine),
        signal=smoothed(old.signal, xp.clip(signal, -design.most_signal, design.most_signal)),
        peak=xp.maximum(old.peak, v),
    )


def _features(
    xp: Namespace,
    design: Design,
    shapes: Shapes,
    start: Start,
    averages: Averages,
    sums: Sums,
    scale: Array,
    t: Array,
    total: Array,
) -> Array:
    """[features, tensors], each within ±`most_feature` and blind to the scale of the loss."""
    is_kernel, one, most = shapes.is_kernel, 1 + 0 * shapes.is_kernel, design.most_feature
    first_scale = sizes.effective_scale(xp, design, shapes, start.scale)
    moving = xp.stack(
        [
            design.agreement_gain * averages.agreement,
            design.signal_gain * averages.signal,
            0.5 * xp.log((sums.h_h + design.tiny) / (averages.peak + design.tiny)),
            xp.log(sizes.effective_scale(xp, design, shapes, scale) / first_scale),
        ],
        0,
    )
    moving = xp.clip(moving, -most, most) * is_kernel
    fixed = [
        is_kernel,
        1 - is_kernel,
        is_kernel * 0.5 * xp.log(shapes.short / design.typical_short_side),
        is_kernel * 0.5 * xp.log(shapes.long / design.typical_side),
        is_kernel * 0.5 * xp.log(first_scale * first_scale * shapes.long),
        start.table,
        start.model_trained,
        start.model_trained * is_kernel * (1 - start.trained),
        2 * start.zero_share,
        *(one * x for x in time_features(xp.scalars, design, t, total)),
    ]
    whole_model = sizes.mean_over_kernels(xp, shapes, moving) * one
    return xp.concatenate([moving, whole_model, xp.clip(xp.stack(fixed, 0), -most, most)], 0)
