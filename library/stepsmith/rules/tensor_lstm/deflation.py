"""Shrink the few directions that hold most of a gradient's swings, on both sides of a matrix.

A side of length n keeps orthonormal directions Q [k, n], and the share λ [k] of the energy that
each holds. With λ̄ the mean share of the other n − k directions, a matrix X [n, m] becomes

    X − Qᵀ · diag(d) · Q · X        d = 1 − (λ̄ / λ)^power

A `Basis` stores W = diag(√d) · Q, so this is X − Wᵀ·W·X: two thin products.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, Namespace
from stepsmith.spec.tensor_lstm import Design


class Basis(NamedTuple):
    directions: Array
    shares: Array


class Floors(NamedTuple):
    """Those of the design, as plain numbers, for which a graph's trace can be kept."""

    tiny: float
    least_share: float


def deflated(xp: Namespace, x: Array, left: Array, right: Array, overwrite: bool) -> Array:
    """Each side has its W, or None."""
    if left is not None:
        x = xp.minus_product(x, xp.transpose(left), xp.matmul(left, x), overwrite)
        overwrite = True
    if right is not None:
        x = xp.minus_product(x, xp.matmul(x, xp.transpose(right)), right, overwrite)
    return x


def image_of(
    xp: Namespace, w: Array, weights: Array, swing: Array, g: Array, steady: Array, floors: Floors
) -> Array:
    """W times the moving covariance of a side, which is the first axis of `swing` and g [n, m].

    `swing` is deflated on both sides. This side's deflation is undone, and the other's stays, so
    that no direction is shrunk twice. `weights` are the side's from `Refresh`. The `steady`
    energy counts towards the rest, so that swings which are slight beside it shrink nothing.
    """
    kept = 1 - w.shape[1] * xp.row_energies(w)[:, None]
    x = xp.minus_product(swing, xp.transpose(w / -kept), xp.matmul(w, swing), overwrite=False)
    probe_size, frequency, rate, memory = xp.unstack(weights)
    # A lost direction starts again from a wave over the rows' energies. Unlike a random vector,
    # that is the same in every framework's order of the rows.
    energies = xp.row_energies(g)
    phases = xp.log(energies / (xp.mean(energies) + floors.tiny) + floors.least_share)
    probes = w + probe_size * xp.cos(frequency * phases)
    over_norm = xp.rsqrt(xp.square_sum(x) + steady + floors.tiny)
    image = xp.matmul(xp.matmul(probes, x) * over_norm, xp.transpose(x))
    return memory * w + (rate * over_norm) * image


class Refresh:
    """One step of subspace iteration for every side of a model, with all k × k work at once."""

    def __init__(self, xp: Namespace, design: Design, shares: Array, lengths: Sequence[int]):
        """`shares` are [sides, k]."""
        self._xp, self._design = xp, design
        lengths_ = np.array(lengths, float)[:, None]
        kept = np.clip(lengths_ // 2, 1, design.rank)
        self._is_kept = xp.array(1.0 * (np.arange(design.rank) < kept), shares.dtype)
        self._others = xp.array(lengths_ - kept, shares.dtype)
        is_lost = xp.where(shares < design.least_share, 1.0, 0 * shares)
        self._lengths = xp.where(is_lost > 0, 1.0, self._root_damping(shares))
        rate = xp.where(xp.mean(shares, [1], keepdims=True) > 0, design.basis_rate, 1 + 0 * shares)
        probe_size = is_lost * xp.array(np.sqrt(2 / lengths_), shares.dtype)
        frequency = 0 * shares + xp.array(1.0 + np.arange(design.rank), shares.dtype)
        weights = xp.stack([probe_size, frequency, rate, (1 - rate) * shares], 1)
        self.weights = xp.unstack(weights[..., None])

    def bases(self, images: Sequence[Array]) -> list[Basis]:
        """The images are made orthonormal in order, by the Cholesky factor of their Gram matrix."""
        xp, design, rank = self._xp, self._design, self._design.rank
        grams = xp.stack([xp.matmul(image, xp.transpose(image)) for image in images], 0)
        identity = xp.eye(rank, dtype=grams.dtype)
        norms = xp.sqrt(rank * xp.mean(grams * identity, [2]) + design.tiny)
        cosines = grams / (norms[:, :, None] * norms[:, None, :])
        inverse = xp.inverse_cholesky(cosines + design.jitter * identity)
        diagonal = rank * xp.mean(inverse * identity, [2])
        # A row that only repeats earlier ones comes out short, by the jitter, and has no share.
        squared_length = 1 - design.jitter * rank * xp.mean(inverse * inverse, [2])
        shares = norms * squared_length / (diagonal * self._lengths + design.tiny)
        is_sound = (diagonal > 0) & (squared_length > design.least_length)
        shares = xp.where(is_sound, shares, 0.0) * self._is_kept
        shares = xp.where(shares < design.least_share, 0.0, shares)
        lengths = xp.where(shares > 0, self._root_damping(shares), 0.0)
        mixes = lengths[:, :, None] * inverse / norms[:, None, :]
        return [
            Basis(xp.matmul(mix, image), each)
            for mix, image, each in zip(xp.unstack(mixes), images, xp.unstack(shares), strict=True)
        ]

    def _root_damping(self, shares: Array) -> Array:
        xp, design = self._xp, self._design
        rest = (1 - design.rank * xp.mean(shares, [1], keepdims=True)) / self._others
        rest = xp.maximum(rest, design.least_energy * shares[:, :1] + design.tiny)
        kept = (rest / xp.maximum(shares, rest)) ** design.deflation_power
        return xp.sqrt(xp.maximum(1 - kept, design.least_damping))
