"""The adapter's start, fitted to the training classes in closed form.

From a random start, meta-training learns the few training classes by heart before it finds as good
an adapter. What varies within a class can be measured directly, and it varies in new classes too.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from stepsmith.adaptation.networks import adapter
from stepsmith.adaptation.networks.adapter import CENTRE, DIRECTIONS, GAINS, SHARES, WEIGHTS
from stepsmith.core.arrays import Array, NamedArrays

_EARLY_LOG_WEIGHTS = (-0.3, -2.0)
"""Early blocks see colour and texture. That tells products apart, and misleads on animals."""
_PATCH_LOG_WEIGHT = -0.3
_SHRINKING_POWER = 0.65
"""With 0.5, each direction would be left with just the variance of the largest that is kept."""
_PRIOR_IMAGES = 20
"""A channel's variance is drawn towards its token's mean, as if by this many images."""
_TINY = 1e-12


def fitted_start(
    plain: NamedArrays, classes: Sequence[Array], merit: Callable[[NamedArrays], float]
) -> NamedArrays:
    """The best of a few, with the `plain` one among them. A class is [images, tokens, width]."""
    return max([plain, *_candidates(plain, classes)], key=merit)


def _candidates(plain: NamedArrays, classes: Sequence[Array]) -> Iterator[NamedArrays]:
    features = np.concatenate(classes, dtype=np.float32)
    ends, freedom = np.cumsum([len(each) for each in classes])[:-1], len(features) - len(classes)

    def within_classes(rows: Array) -> Array:
        return np.concatenate([each - each.mean(0) for each in np.split(rows, ends)])

    squares = np.square(within_classes(features)).sum(0)
    typical = squares.mean(1, keepdims=True) / freedom + _TINY
    variances = (squares + _PRIOR_IMAGES * typical) / (freedom + _PRIOR_IMAGES)
    scaled = plain | {
        CENTRE: features.mean(0),
        GAINS: -0.5 * np.log(variances / typical) / adapter.GAIN_PACE,
    }
    for early in _EARLY_LOG_WEIGHTS:
        log_weights = np.full_like(plain[WEIGHTS], early)
        log_weights[-2:, 0] = 0.0, _PATCH_LOG_WEIGHT
        start = scaled | {WEIGHTS: log_weights / adapter.WEIGHT_PACE}
        rows = np.asarray(adapter.weighted_tokens(start, features)).reshape(len(features), -1)
        yield start | _nuisances(within_classes(rows), freedom, plain)


def _nuisances(deviations: Array, freedom: int, plain: NamedArrays) -> NamedArrays:
    """The main directions of the deviations from the class means, and how much of each goes."""
    directions, shares = plain[DIRECTIONS].copy(), plain[SHARES].copy()
    # A few images show only their largest directions reliably.
    count = min(len(shares), freedom // 2)
    _, lengths, found = randomized_svd(deviations, count + 1, n_iter=2, random_state=0)
    variances = lengths**2 + _TINY
    directions[:, :count] = found[:count].T
    shares[:count] = 1 - (variances[count] / variances[:count]) ** _SHRINKING_POWER
    return {DIRECTIONS: directions, SHARES: shares}
