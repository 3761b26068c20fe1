"""A second training loss, which tells all training classes apart at once.

An episode compares an image with a few noisy class means. This loss also compares it with a learned
vector for every training class, which teaches the features much more in a step.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.task import AdaptationTask
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.losses import cross_entropy
from stepsmith.core.phi import SCAFFOLD
from stepsmith.core.runtime import tf

_VECTORS = f"{SCAFFOLD}class_vectors"


def first_vectors(network: Network, classes: int, rng: np.random.Generator) -> NamedArrays:
    return {_VECTORS: rng.normal(0, 0.1, (network.blocks[-1].outputs, classes))}


class WithClassLoss(NamedTuple):
    """A training episode with the cosine head. Its inner steps are the episode's own."""

    episode: AdaptationTask
    classes: Array
    """[ways]: the place of each of the episode's classes among all that train."""
    weight: float
    vectors: Array | None = None

    def start(self, phi: NamedArrays) -> tuple[list[Array], Any]:
        params, arrays = self.episode.start(phi)
        return params, (arrays, phi[_VECTORS])

    def prepared(self, arrays: Any) -> "WithClassLoss":
        return self._replace(episode=self.episode.prepared(arrays[0]), vectors=arrays[1])

    def readings(self, params: Sequence[Array]) -> NamedArrays:
        return self.episode.readings(params)

    def loss(self, params: Sequence[Array], step: Array) -> Array:
        return self.episode.loss(params, step)

    def objective(self, params: Sequence[Array]) -> tuple[Array, NamedArrays]:
        episode = self.episode
        context, sets = episode.context(params), (episode.support, episode.queries)
        features = tf.concat([episode.network.embedded(params, x.images, context) for x in sets], 0)
        classes = tf.gather(self.classes, tf.concat([x.labels for x in sets], 0))
        logits = features @ (context["scale"] * tf.math.l2_normalize(self.vectors, 0))
        objective, reported = episode.objective(params)
        return objective + self.weight * cross_entropy(logits, classes), reported
