"""A small network on a frozen backbone's features. The inner steps change only its head.

    u = unit((x − centre) · gain)      each token, [tokens, width]
    z = flat(u · weight)               one weight for each token
    f = z − (z·D ∘ shares)·Dᵀ          D is [tokens · width, rank]

The last line takes out the directions in which pictures of one class differ most.
"""

from dataclasses import dataclass

import numpy as np

from stepsmith.adaptation.networks.base import HEAD, Network
from stepsmith.core.arrays import Array, NamedArrays, Shape
from stepsmith.core.runtime import tf

CENTRE, GAINS, WEIGHTS = "adapter/centre", "adapter/log_gains", "adapter/log_weights"
DIRECTIONS, SHARES = "adapter/directions", "adapter/shares"
GAIN_PACE, WEIGHT_PACE = 3.0, 10.0
"""φ holds the logarithms divided by these, so they learn this many times as fast as the rest."""
_MUTED = -3.0
"""The log weight of a token that is all but left out."""


@dataclass(frozen=True)
class Adapter(Network):
    tokens: Shape
    """[tokens, width]. The last two are the last block's class token and mean patch."""
    is_applied: bool = False
    """Whether the inputs are the adapter's outputs already."""

    def _linear(self, x: Array, kernel: Array) -> Array:
        return x @ kernel

    def _shapes_from(self, first: int) -> dict[str, Shape]:
        return {name: shape for name, shape in super()._shapes_from(first).items() if name in HEAD}

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        """An adapter that knows no data, and passes on little but the class token."""
        count, (features, rank) = self.tokens[0], self.blocks[0].kernel
        own = {
            CENTRE: np.zeros(self.tokens),
            GAINS: np.zeros(self.tokens),
            WEIGHTS: np.where(np.arange(count) == count - 2, 0, _MUTED / WEIGHT_PACE)[:, None],
            DIRECTIONS: np.eye(features, rank),
            SHARES: np.zeros(rank),
        }
        return super().random_start(rng) | {k: v.astype(np.float32) for k, v in own.items()}

    def _features(
        self, named: NamedArrays, x: Array, context: NamedArrays | None, blocks: range
    ) -> Array:
        if self.is_applied or not blocks:
            return x
        z = self._flat(weighted_tokens(named, x))
        along = self._linear(z, named[DIRECTIONS]) * named[SHARES]
        return z - tf.matmul(along, named[DIRECTIONS], transpose_b=True)


def weighted_tokens(named: NamedArrays, x: Array) -> Array:
    u = tf.math.l2_normalize((x - named[CENTRE]) * tf.exp(GAIN_PACE * named[GAINS]), -1)
    return u * tf.exp(WEIGHT_PACE * named[WEIGHTS])
