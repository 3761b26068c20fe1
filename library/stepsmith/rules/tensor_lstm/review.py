"""A review: every few steps, refresh each matrix's bases and let the LSTM choose anew."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace
from stepsmith.core.rule import Signal
from stepsmith.rules.tensor_lstm.controller import Memory, Sums, steer
from stepsmith.rules.tensor_lstm.deflation import Floors, Refresh, deflated, image_of
from stepsmith.rules.tensor_lstm.layout import SIDES, Layout
from stepsmith.rules.tensor_lstm.sizes import Shapes
from stepsmith.rules.tensor_lstm.start import Start, read_start
from stepsmith.spec.tensor_lstm import Design

_Findings: TypeAlias = tuple[Sums, NamedArrays]
"""Of one tensor: its sums, and the image of each side's basis."""


def reviewed(
    xp: Namespace,
    design: Design,
    phi: NamedArrays,
    states: Sequence[NamedArrays],
    params: Sequence[Array],
    layouts: Sequence[Layout],
    table: Array,
    signal: Signal,
) -> tuple[Array, list[NamedArrays]]:
    """The new table of memories, [rows, tensors], and each tensor's new bases."""
    memory, dtype = Memory.of(xp, table), table.dtype
    is_new = memory.averages.born == 0

    def with_newcomers() -> Array:
        read = xp.stack(read_start(xp, design, params, signal.gradients, layouts), 0)
        return xp.where(is_new, read, xp.stack(memory.start, 0))

    start = xp.cond(signal.has_newcomers, with_newcomers, lambda: xp.stack(memory.start, 0))
    sides = [(n, side) for n, layout in enumerate(layouts) for side in layout.deflated]
    weights: list[NamedArrays] = [{} for _ in layouts]
    if sides:
        shares = xp.stack([states[n][f"{side}_shares"] for n, side in sides], 0)
        refresh = Refresh(xp, design, shares, [layouts[n].deflated[side] for n, side in sides])
        for (n, side), each in zip(sides, refresh.weights, strict=True):
            weights[n][side] = each
    rows = [
        (theta, g, state["m"], state["v"], *map(state.get, SIDES), *map(each.get, SIDES))
        for state, theta, g, each, layout in zip(
            states, params, signal.gradients, weights, layouts, strict=True
        )
        if layout.is_kernel
    ]
    floors = Floors(design.tiny, design.least_share)
    findings = iter(xp.each(_examined, rows, design.steady_weight, floors))
    nothing: _Findings = Sums(*[xp.zeros((), dtype)] * len(Sums._fields)), {}
    sums, images = zip(*(next(findings) if x.is_kernel else nothing for x in layouts), strict=True)
    bases: list[NamedArrays] = [{} for _ in layouts]
    if sides:
        refreshed = refresh.bases([images[n][side] for n, side in sides])
        for (n, side), basis in zip(sides, refreshed, strict=True):
            bases[n] |= {side: basis.directions, f"{side}_shares": basis.shares}
    shapes = np.array([(x.is_kernel, x.is_convolution, *sorted(x.shape)) for x in layouts], float).T
    memory = steer(
        xp,
        design,
        phi,
        memory._replace(start=Start(*xp.unstack(start))),
        Shapes(*xp.unstack(xp.array(shapes, dtype))),
        Sums(*(xp.stack(each, 0) for each in zip(*sums, strict=True))),
        signal.step,
        signal.total_steps,
    )
    return memory.table(xp), bases


def _examined(
    xp: Namespace,
    theta: Array,
    g: Array,
    m: Array,
    v: Array,
    left: Array | None,
    right: Array | None,
    left_weights: Array | None,
    right_weights: Array | None,
    steady_weight: float,
    floors: Floors,
) -> _Findings:
    g = xp.reshape(g, tuple(m.shape))
    h = deflated(xp, g, left, right, overwrite=False)
    # Only the gradient's swings tell of curvature. Shrinking its steady part would slow most the
    # directions that have farthest to go.
    swing, m_m, images = h - m, xp.square_sum(m), {}
    steady = steady_weight * m_m
    if left is not None:
        images["left"] = image_of(xp, left, left_weights, swing, g, steady, floors)
    if right is not None:
        swing, g = xp.transpose(swing), xp.transpose(g)
        images["right"] = image_of(xp, right, right_weights, swing, g, steady, floors)
    return Sums(xp.square_sum(h), m_m, xp.square_sum(theta), xp.dot(h, m), xp.sum(v)), images
