"""Make φ's probabilities match how often it is right, and tell when a picture is of no class.

A picture's *nearness* to a class is minus its mean squared distance from the class's examples, as
the head sees them. Unlike the distance from their mean, that does not shrink with more examples.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, log_softmax, softmax

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.phi import CONSTANT, under
from stepsmith.formats.result import Reliability

_PREFIX = f"{CONSTANT}calibration/"
_LOG_TEMPERATURES = (-5.0, 5.0)
_BINS = 10


class Answers(NamedTuple):
    """Of many queries. An outsider is a query that is judged without its own class."""

    logits: Array
    """[queries, ways]"""
    labels: Array
    members: Array
    """Each query's nearness to the nearest class, where its own is among them."""
    outsiders: Array

    @classmethod
    def of(cls, logits: Array, nearness: Array) -> "Answers":
        """From [episodes, queries, ways], with the queries in the order of their classes.

        Episodes that diverged are left out.
        """
        ways = logits.shape[2]
        is_own = np.eye(ways, dtype=bool).repeat(logits.shape[1] // ways, 0)
        is_sound = np.isfinite(logits).all((1, 2)) & np.isfinite(nearness).all((1, 2))
        # A member does without another class, as more classes alone would make it look nearer.
        members, outsiders = (
            np.where(left_out, -np.inf, nearness[is_sound]).max(2).ravel()
            for left_out in (np.roll(is_own, 1, 1), is_own)
        )
        labels = np.tile(is_own.argmax(1), is_sound.sum())
        return cls(logits[is_sound].reshape(-1, ways), labels, members, outsiders)


class Calibration(NamedTuple):
    temperature: float
    """The logits are divided by it."""
    threshold: float
    """A picture that is less near than this to every class is taken for an outsider."""
    slope: float
    """Of the log odds of that, against the nearness."""

    @classmethod
    def fitted(cls, answers: Answers, images: int) -> "Calibration":
        """`images` is how many different ones the answers rest on.

        As in Platt's scaling, the targets stop short of certainty by what so many can show.
        """
        doubt = 1 / (images + 2)
        fields = _temperature(answers, doubt), *_threshold_and_slope(answers, doubt)
        return cls(*(float(np.float32(each)) for each in fields))

    @classmethod
    def stored_in(cls, phi: NamedArrays) -> "Calibration | None":
        stored = under(_PREFIX, phi)
        return cls(*(float(stored[name][0]) for name in cls._fields)) if stored else None

    def as_constants(self) -> NamedArrays:
        return {_PREFIX + k: np.array([v], np.float32) for k, v in self._asdict().items()}

    def chance_of_none(self, nearness: Array) -> Array:
        """From the nearness to the nearest class, if outsiders are as common as members."""
        return expit(self.slope * (self.threshold - nearness))

    def tested(self, answers: Answers) -> Reliability:
        logits, labels, members, outsiders = answers
        probabilities, is_right = softmax(logits / self.temperature, 1), logits.argmax(1) == labels
        ranks = [np.searchsorted(np.sort(outsiders), members, side) for side in ("left", "right")]
        return Reliability(
            temperature=self.temperature,
            confidence=probabilities.max(1).mean(),
            calibration_error=_calibration_error(probabilities.max(1), is_right),
            uncalibrated_error=_calibration_error(softmax(logits, 1).max(1), is_right),
            auroc=np.mean(ranks) / len(outsiders),
            outsiders_refused=np.mean(outsiders < self.threshold),
            members_refused=np.mean(members < self.threshold),
        )


def _temperature(answers: Answers, doubt: float) -> float:
    logits, ways = answers.logits.astype(np.float64), answers.logits.shape[1]
    targets = (1 - doubt) * np.eye(ways)[answers.labels] + doubt / ways

    def loss(log_temperature: float) -> float:
        return float(-np.sum(targets * log_softmax(logits / np.exp(log_temperature), 1)))

    found = minimize_scalar(loss, bounds=_LOG_TEMPERATURES, options={"xatol": 1e-3})
    return float(np.exp(found.x))


def _threshold_and_slope(answers: Answers, doubt: float) -> tuple[float, float]:
    """A logistic regression, held to say that farther pictures are likelier to be outsiders."""
    nearness = np.concatenate([answers.members, answers.outsiders], dtype=np.float64)
    mean, spread = nearness.mean(), nearness.std() or 1.0
    x, targets = (nearness - mean) / spread, np.repeat([doubt, 1 - doubt], len(answers.members))

    def loss(parameters: Array) -> float:
        odds = parameters[1] * (parameters[0] - x)
        return float(-np.mean(targets * log_expit(odds) + (1 - targets) * log_expit(-odds)))

    threshold, slope = minimize(loss, [0.0, 1.0], bounds=[(x.min(), x.max()), (1e-3, None)]).x
    return mean + spread * threshold, slope / spread


def _calibration_error(confidence: Array, is_right: Array) -> float:
    """The mean gap between confidence and accuracy, over answers of like confidence."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
