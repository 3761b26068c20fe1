"""The baselines that have no network. They map a batch of tasks to outputs for its queries."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.adaptation.task import AdaptationTask
from stepsmith.kinds.table.rows import Rows

LEAVES = (4, 31)
_TREES = (30, 100, 300)
_FEWEST_ROWS_IN_A_LEAF = 10
_LEAST_PROBABILITY = 1e-3
_RIDGE_WEIGHTS = {
    "offset": (0.0, 0.1, 1.0, 30.0),
    "slope": (0.0, 0.1, 1.0, 30.0),
    "features": (0.0, 0.003, 0.03, 0.3, 3.0, 30.0),
}
"""One over the ridge's penalty on each of its terms. The slope is that on the trees' prediction."""


def support_means(tasks: AdaptationTask, training: Rows, classes: int) -> NDArray[Any]:
    """For classes, one more row with the training rows' shares breaks ties."""
    known = _as_numbers(tasks.support.labels, classes)
    means = known.mean(1, keepdims=True)
    if classes:
        usual = _as_numbers(training.targets, classes).mean(0)
        means = _logits((known.sum(1, keepdims=True) + usual) / (known.shape[1] + 1))
    return np.repeat(means, tasks.queries.labels.shape[1], axis=1)


class Setting(NamedTuple):
    trees: int
    offset: float
    slope: float
    features: float


class CorrectedTrees:
    """Boosted trees on all training rows, and a ridge regression on their errors in the support."""

    def __init__(self, training: Rows, classes: int, leaves: int, seed: int) -> None:
        from sklearn import ensemble  # It is slow to import.

        options = {"max_iter": max(_TREES), "max_leaf_nodes": leaves, "early_stopping": False}
        options |= {"min_samples_leaf": _FEWEST_ROWS_IN_A_LEAF, "random_state": seed}
        self._classes, x, y = classes, training.inputs, training.targets
        if classes:
            self._models = [ensemble.HistGradientBoostingClassifier(**options).fit(x, y)]
        else:
            self._models = [
                ensemble.HistGradientBoostingRegressor(**options).fit(x, each) for each in y.T
            ]

    @staticmethod
    def settings() -> Iterator[Setting]:
        return itertools.starmap(Setting, itertools.product(_TREES, *_RIDGE_WEIGHTS.values()))

    def on(self, tasks: AdaptationTask) -> Callable[[Setting], NDArray[Any]]:
        """The trees run once, for all settings."""
        x = np.concatenate([tasks.support.images, tasks.queries.images], axis=1)
        known, stages = _as_numbers(tasks.support.labels, self._classes), self._stages(x)
        shots = known.shape[1]

        def outputs(setting: Setting) -> NDArray[Any]:
            pooled = stages[setting.trees]
            terms = [(setting.offset, np.ones_like(x[..., :1])), (setting.slope, pooled)]
            terms += [(setting.features, x)] * bool(setting.features)
            z = np.concatenate([np.sqrt(weight) * term for weight, term in terms], axis=2)
            errors = known - pooled[:, :shots]
            y = pooled[:, shots:] + z[:, shots:] @ _ridge(z[:, :shots], errors)
            return _logits(y) if self._classes else y

        return outputs

    def _stages(self, x: NDArray[Any]) -> dict[int, NDArray[Any]]:
        """For each number of trees, values or probabilities as [tasks, rows, outputs]."""
        rows, stages = x.reshape(-1, x.shape[2]), {}
        if self._classes:
            (model,) = self._models
            places = np.eye(self._classes)[model.classes_]
            staged = (each @ places for each in model.staged_predict_proba(rows))
        else:
            runs = (model.staged_predict(rows) for model in self._models)
            staged = (np.stack(each, 1) for each in zip(*runs, strict=True))
        for trees, y in enumerate(staged, 1):
            if trees in _TREES:
                stages[trees] = y.reshape(*x.shape[:2], -1)
        return stages


def _ridge(z: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """The coefficients at a penalty of 1, from the smaller of two equivalent systems."""
    _, rows, terms = z.shape
    if rows < terms:
        return np.asarray(z.mT @ np.linalg.solve(z @ z.mT + np.eye(rows), y))
    return np.linalg.solve(z.mT @ z + np.eye(terms), z.mT @ y)


def _as_numbers(labels: NDArray[Any], classes: int) -> NDArray[Any]:
    return (labels[..., None] == np.arange(classes)).astype(float) if classes else labels


def _logits(probabilities: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.log(np.maximum(probabilities, _LEAST_PROBABILITY)))
