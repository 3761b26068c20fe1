"""Gradient descent."""

from dataclasses import dataclass

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.rules.base import ClassicRule
from stepsmith.spec.classic import SgdSettings


@dataclass
class Sgd(ClassicRule):
    learning_rate: float
    settings: SgdSettings

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {}

    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        return g, {}
