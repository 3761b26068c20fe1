"""Meta-SGD (Li et al., 2017): θ ← θ − α∘∇, with a learned rate α for each coordinate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import Rule, Signal


@dataclass
class MetaSgd(Rule):
    first_rate: float

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        return {f"rates/{n}": np.full(shape, self.first_rate) for n, shape in enumerate(shapes)}

    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        return {}

    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]:
        pairs = enumerate(zip(params, signal.gradients, strict=True))
        return [theta - phi[f"rates/{n}"] * g for n, (theta, g) in pairs], {}
