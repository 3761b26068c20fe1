"""What one would do with a backbone and no meta-learning: nearest mean, or logistic regression.

Both take many episodes at once: support is [episodes, ways, shots, features], queries are
[episodes, queries, features], and the logits are [episodes, queries, ways].
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from stepsmith.core.arrays import Array

VIEWS = {"class token": slice(-2, -1), "last block": slice(-2, None), "all blocks": slice(None)}
"""The tokens that a probe can read."""


class Probe(NamedTuple):
    logits: Callable[[Array, Array, float], Array]
    strength: str
    """The name of the function's last argument."""
    strengths: tuple[float, ...]
    """Those that are tried. The first serves while the view is chosen."""


def viewed(features: Array, view: str, centre: Array | None) -> Array:
    """From [..., tokens, width] to vectors of length 1, in which each token counts alike."""
    tokens = features[..., VIEWS[view], :]
    tokens = unit(tokens if centre is None else tokens - centre[VIEWS[view]])
    return tokens.reshape(*tokens.shape[:-2], -1) / np.float32(np.sqrt(tokens.shape[-2]))


def unit(vectors: Array) -> Array:
    squares = np.einsum("...i,...i->...", vectors, vectors)
    return vectors / np.sqrt(np.maximum(squares, 1e-12))[..., None]


def nearest_mean(support: Array, queries: Array, scale: float) -> Array:
    """By angle. The scale changes the loss, and no answer."""
    return scale * queries @ unit(support.mean(2)).mT


def logistic(support: Array, queries: Array, c: float) -> Array:
    """It minimises ½‖W‖² + c·Σ cross-entropy, with a free intercept, as scikit-learn does."""
    episodes, ways, shots, _ = support.shape
    # The best W lies in the span of the support set, which is far smaller than the features.
    basis, triangle = np.linalg.qr(support.reshape(episodes, ways * shots, -1).mT)
    x, asked = triangle.mT.astype(np.float64), queries @ basis
    targets, shape = np.eye(ways).repeat(shots, 0), (episodes, x.shape[2] + 1, ways)

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        weights, intercept = np.split(flat.reshape(shape), [-1], 1)
        log_p = log_softmax(x @ weights + intercept, -1)
        errors = np.exp(log_p) - targets
        gradient = np.concatenate([x.mT @ errors + weights / c, errors.sum(1, keepdims=True)], 1)
        return np.sum(weights**2) / (2 * c) - np.sum(targets * log_p), gradient.ravel()

    # The episodes share no weight, so one minimisation of their sum solves them all.
    found = minimize(loss_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B")
    weights, intercept = np.split(found.x.reshape(shape), [-1], 1)
    return asked @ weights + intercept


PROBES = {
    "nearest_mean": Probe(nearest_mean, "scale", (20.0, 5.0, 10.0, 40.0)),
    "logistic": Probe(logistic, "c", (100.0, 0.1, 1.0, 10.0, 1000.0, 10_000.0)),
}
