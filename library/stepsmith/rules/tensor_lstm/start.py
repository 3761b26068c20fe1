"""What a tensor shows at its first step: its scale, and whether it is a table, or already trained.

The entries of a fresh matrix X [p, q] are independent, so its spectrum's fourth moment is known:

    ‖X·Xᵀ‖² / ‖X‖⁴ = (p + q + 1) / pq,        to within a share of 1 / √pq

Training gathers energy in a few directions, which raises it. An orthogonal start lowers it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, Arrays, Namespace
from stepsmith.rules.matrices import matrix_shape
from stepsmith.rules.tensor_lstm.layout import Layout
from stepsmith.spec.tensor_lstm import Design


class Start(NamedTuple):
    """Each is [tensors]. The last three describe the model, when the tensor joined it."""

    scale: Array
    """A kernel's RMS."""
    trained: Array
    """From 0 to 1."""
    table: Array
    """From 0 to 1: how surely it is a table of embeddings."""
    used: Array
    """The share of the longer side's rows that the first batch reached."""
    model_trained: Array
    zero_share: Array
    """Of the matrices' weights, those in a matrix that is all zero."""
    matrices: Array


def read_start(
    xp: Namespace, design: Design, params: Arrays, gradients: Arrays, layouts: Sequence[Layout]
) -> Start:
    dtype, side = params[0].dtype, design.sampled_side
    zero = xp.zeros((), dtype)
    rows = [row for *row, x in zip(params, gradients, layouts, strict=True) if x.is_kernel]
    of_kernels = iter(xp.each(_read, rows, side, design.table_aspect, design.rounding, design.tiny))
    readings = [next(of_kernels) if x.is_kernel else (zero, zero, zero) for x in layouts]
    energies, moments, used = (xp.stack(each, 0) for each in zip(*readings, strict=True))
    shapes = np.array([layout.shape for layout in layouts], float)
    is_matrix = np.array([layout.is_matrix for layout in layouts])
    counts, sampled = shapes.prod(1), np.minimum(shapes, side).prod(1)
    scale = xp.sqrt(energies * xp.array(1 / counts, dtype) + design.tiny)
    error = xp.array(sampled**-0.5, dtype)
    excess = moments - 1 - design.trained_margin * error
    trained = _ramp(xp, excess, design.trained_excess)
    # A batch that reaches no row, as with LoRA's first matrix, says nothing.
    used = xp.where(used > 0, used, 1.0)
    is_sparse = _ramp(xp, 1 / used, 1 / design.table_use)
    is_large = _ramp(xp, scale * xp.array(shapes.min(1) ** 0.5, dtype), design.table_norm)

    def over_the_model(values: Array, weights: np.ndarray) -> Array:
        shares = xp.array(is_matrix * weights / max((is_matrix * weights).sum(), 1), dtype)
        return xp.sum(values * shares) + 0 * error

    is_zero = xp.where(scale < 10 * design.tiny**0.5, 1.0, 0 * error)
    model_trained = _ramp(xp, over_the_model(trained, sampled), design.trained_share)
    return Start(
        scale,
        trained,
        xp.maximum(is_sparse, is_large * (1 - xp.maximum(trained, model_trained))),
        used,
        model_trained,
        over_the_model(is_zero, counts),
        # A model of vectors alone, as in BitFit, is as deep as the network that they belong to.
        max(int(is_matrix.sum()), len(layouts) / 3, 1) + 0 * error,
    )


def _read(
    xp: Namespace, theta: Array, g: Array, side: int, aspect: float, rounding: float, tiny: float
) -> tuple[Array, Array, Array]:
    shape = matrix_shape(tuple(theta.shape))
    theta, g = xp.reshape(theta, shape), xp.reshape(g, shape)
    used = xp.ones((), g.dtype)
    if max(g.shape) >= aspect * min(g.shape):
        rows = xp.row_energies(g if g.shape[0] > g.shape[1] else xp.transpose(g))
        used = xp.mean(xp.where(rows > 0, 1.0, rows))
    return xp.square_sum(theta), _fourth_moment(xp, theta[:side, :side], rounding, tiny), used


def _fourth_moment(xp: Namespace, x: Array, rounding: float, tiny: float) -> Array:
    """Over that of a fresh matrix."""
    rows, columns = x.shape
    centred = x - xp.mean(x)
    centred *= xp.rsqrt(xp.square_sum(centred) + rounding * xp.square_sum(x) + tiny)
    gram = xp.matmul(centred, xp.transpose(centred))
    return xp.square_sum(gram) * (rows * columns / (rows + columns + 1))


def _ramp(xp: Namespace, x: Array, threshold: float) -> Array:
    """0 up to the threshold, and for NaN; 1 from twice the threshold."""
    return xp.where(x > threshold, xp.minimum(x / threshold - 1, 1.0), 0.0)
