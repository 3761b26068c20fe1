"""Muon (Jordan et al., 2024): momentum, orthogonalised. Thin tensors take Adam's step."""

import math
from dataclasses import dataclass

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.rules.adam import Adam
from stepsmith.rules.base import ClassicRule
from stepsmith.rules.matrices import matrix_shape, orthogonalised
from stepsmith.spec.classic import MuonSettings

_THINNEST = 16
_STEP_RMS = 0.2  # about Adam's, so that one rate serves both


@dataclass
class Muon(Adam):
    settings: MuonSettings
    adam_for: frozenset[int] = frozenset()
    """The places in θ of tensors that take Adam's step whatever their shape."""

    def for_tensor(self, index: int) -> ClassicRule:
        return Adam(self.learning_rate, self.settings) if index in self.adam_for else self

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"m": shape} if _is_matrix(shape) else super().slot_shapes(shape)

    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        shape, beta = tuple(theta.shape), self.settings.beta_1
        if not _is_matrix(shape):
            return super().direction(xp, slots, theta, g, t)
        m = beta * slots["m"] + g
        u = orthogonalised(xp, xp.reshape(g + beta * m, matrix_shape(shape)))  # Nesterov's
        u = xp.reshape(u, shape) * (_STEP_RMS * math.sqrt(max(u.shape)))
        return u + self.settings.weight_decay * theta, {"m": m}


def _is_matrix(shape: Shape) -> bool:
    return min(matrix_shape(shape)) >= _THINNEST
