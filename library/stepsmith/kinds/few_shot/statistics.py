"""Intervals for few-shot episodes, which are not independent: they share images and classes.

A mean over episodes varies with the episodes that were drawn, and with the images and classes that
they were drawn from. The second part does not shrink with more episodes. It is measured by how much
the results that involve one image, or one class, agree with each other across episodes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri

from stepsmith.formats.result import Interval
from stepsmith.training.statistics import margin


class Misses(NamedTuple):
    """How badly each query was answered: 1 for a wrong class and 0 for the right one, or a loss."""

    suffered: NDArray[Any]
    """[episodes, ways, queries]"""
    caused: NDArray[Any]
    """[episodes, ways]: the misses of the other classes' queries that this class drew away."""

    @classmethod
    def of(cls, misses: NDArray[Any], rivals: NDArray[Any], ways: int) -> "Misses":
        """From [episodes, all queries]. A query's rival is the wrong class that scored highest."""
        caused = np.zeros((len(misses), ways))
        np.add.at(caused, (np.arange(len(misses))[:, None], rivals), misses)
        return cls(misses.reshape(len(misses), ways, -1).astype(np.float64), caused)

    def less(self, other: "Misses") -> "Misses":
        return Misses(self.suffered - other.suffered, self.caused - other.caused)


@dataclass(frozen=True)
class Episodes:
    """What the test episodes were made of."""

    classes: NDArray[Any]
    """[episodes, ways]: each class's place in the test part."""
    images: NDArray[Any]
    """[episodes, ways, shots + queries]: each image's place in its class."""
    shots: int
    are_new_classes: bool
    """Whether the classes stand for others like them. If not, only the images are a sample."""

    def accuracy(self, errors: Misses) -> Interval:
        """Clopper and Pearson's interval, for as many independent answers as these are worth.

        Unlike Student's, it does not shrink to nothing when every answer is right.
        """
        p, half_width = 1 - errors.suffered.mean(), self._margin(errors)
        answers = float(self._separate_answers)
        if half_width > 0:
            answers = min(answers, p * (1 - p) * (ndtri(0.975) / half_width) ** 2)
        right, wrong = p * answers, (1 - p) * answers
        low = betaincinv(right, wrong + 1, 0.025) if right > 0 else 0.0
        high = betaincinv(right + 1, wrong, 0.975) if wrong > 0 else 1.0
        return Interval(mean=p, ci95=max(p - low, high - p), low=low, high=high)

    def accuracy_gain(self, errors: Misses, other_errors: Misses) -> Interval:
        gap, answers = other_errors.less(errors), self._separate_answers
        gain = gap.suffered.mean()
        # A few images can all fall one way by chance, so a gain must be worth about six of them.
        least = ndtri(0.975) * np.sqrt((abs(gain) + 3 / answers) / answers)
        half_width = max(self._margin(gap), least)
        low, high = np.clip([gain - half_width, gain + half_width], -1, 1)
        return Interval(mean=gain, ci95=half_width, low=low, high=high)

    def loss(self, losses: Misses) -> Interval:
        with np.errstate(invalid="ignore"):
            return Interval(mean=losses.suffered.mean(), ci95=self._margin(losses))

    @cached_property
    def _image_numbers(self) -> NDArray[Any]:
        numbers = self.classes[..., None] * (self.images.max() + 1) + self.images
        return np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape)

    @cached_property
    def _class_numbers(self) -> NDArray[Any]:
        return np.unique(self.classes, return_inverse=True)[1].reshape(self.classes.shape)

    @property
    def _class_count(self) -> int:
        return int(self._class_numbers.max()) + 1

    @property
    def _image_count(self) -> int:
        return int(self._image_numbers.max()) + 1

    @property
    def _separate_answers(self) -> int:
        """The most queries that could be answered without using an image twice."""
        return min(
            self._image_count - self.shots * self._class_count, self.images[..., self.shots :].size
        )

    def _margin(self, misses: Misses) -> float:
        """The wider of the intervals over images and over classes."""
        by_episode = misses.suffered.mean((1, 2))
        of_episodes = by_episode.var(ddof=1) / len(by_episode)
        levels = [self._of_images(misses)]
        if self.are_new_classes:
            levels.append(self._of_classes(misses))
        return max(
            margin(of_episodes + variance, min(freedom, len(by_episode) - 1))
            for variance, freedom in levels
        )

    def _of_images(self, misses: Misses) -> tuple[float, int]:
        """An image bears on its own answer, and as a support example on those of its class."""
        classes, by_class = self._class_numbers, misses.suffered.mean(2)
        means = np.bincount(classes.ravel(), by_class.ravel()) / np.bincount(classes.ravel())
        as_query = misses.suffered - means[classes][..., None]
        as_support = as_query.sum(2, keepdims=True)
        shares = np.concatenate([as_support.repeat(self.shots, 2), as_query], 2)
        size = self._image_count / self._class_count
        # Taking out each class's mean has made its episodes disagree by this much.
        lost = (self.shots + 1) ** 2 / size * np.sum(as_support**2)
        covariance = np.maximum(_agreement(self._image_numbers, shares) + lost, 0.0)
        # The jackknife's factor, as an image is compared with episodes that its class fills.
        factor = size * (size - 1) / max(size - self.shots - 1, 1) ** 2
        return factor * covariance / as_query.size**2, self._image_count - self._class_count

    def _of_classes(self, misses: Misses) -> tuple[float, int]:
        """A class bears on its own queries, and on those that are mistaken for it."""
        # A miss has two classes in it. The share of one half gave 95% coverage in simulations.
        involved, count = misses.suffered.sum(2) + misses.caused / 2, self._class_count
        covariance = np.maximum(_agreement(self._class_numbers, involved - involved.mean()), 0.0)
        return count / (count - 1) * covariance / misses.suffered.size**2, count - 1


def _agreement(units: NDArray[Any], shares: NDArray[Any]) -> float:
    """The sum of the products of each unit's shares in different episodes: their covariance."""
    across = np.sum(np.bincount(units.ravel(), shares.ravel()) ** 2) - np.sum(shares**2)
    return float(across)
