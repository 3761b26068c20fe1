"""Muon (Jordan et al., 2024): momentum, orthogonalised. Thin tensors take Adam's step."""

import math
from dataclasses import dataclass

from stepsmith.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.rules.adam import Adam
from stepsmith.rules.base import safe_sqrt
from stepsmith.spec.classic import MuonSettings

_THINNEST = 16
_STEP_RMS = 0.2  # about Adam's, so that one rate serves both


@dataclass
class Muon(Adam):
    settings: MuonSettings

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"m": shape} if _is_matrix(shape) else super().slot_shapes(shape)

    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        shape, beta = tuple(theta.shape), self.settings.beta_1
        if not _is_matrix(shape):
            return super().direction(xp, slots, theta, g, t)
        m = beta * slots["m"] + g
        u = orthogonalised(xp, xp.reshape(g + beta * m, (-1, shape[-1])))  # Nesterov's momentum
        u = xp.reshape(u, shape) * (_STEP_RMS * math.sqrt(max(u.shape)))
        return u + self.settings.weight_decay * theta, {"m": m}


def orthogonalised(xp: Namespace, x: Array) -> Array:
    """About U·Vᵀ, for x = U·S·Vᵀ, by five Newton–Schulz steps: singular values end near 1."""
    is_tall = x.shape[0] > x.shape[1]
    x = x / safe_sqrt(xp, xp.mean(x * x) * math.prod(x.shape))
    x = xp.transpose(x) if is_tall else x
    for _ in range(5):
        gram = xp.matmul(x, xp.transpose(x))
        x = 3.4445 * x + xp.matmul(2.0315 * xp.matmul(gram, gram) - 4.775 * gram, x)
    return xp.transpose(x) if is_tall else x


def _is_matrix(shape: Shape) -> bool:
    """A kernel counts as [inputs, outputs]."""
    return len(shape) >= 2 and min(math.prod(shape[:-1]), shape[-1]) >= _THINNEST
