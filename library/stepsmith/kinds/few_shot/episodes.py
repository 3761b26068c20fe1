"""Draw few-shot episodes from one part of a dataset."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.data.images.dataset import ImageClass, Keys
from stepsmith.data.images.viewing import Pixels


class Labelled(NamedTuple):
    """Users pass it on as `adapt(*support)`, so it has just those two arguments."""

    images: Array
    labels: Array


class Episode(NamedTuple):
    """Images as a viewer shows them, labelled from 0."""

    support: Labelled
    queries: Labelled


class Form(NamedTuple):
    """A class of a part, as it is or turned or mirrored."""

    number: int
    """The class's place in its part."""
    images: Pixels
    turns: int
    keys: Keys
    place: int
    """The form's own place in its pool."""


class Draw(NamedTuple):
    """The classes and images that an episode is made of."""

    forms: list[Form]
    images: NDArray[np.int64]
    """[ways, shots + queries]: each image's place in its class."""
    shots: int

    @property
    def keys(self) -> Keys:
        """[ways, shots + queries]"""
        return np.stack([x.keys[rows] for x, rows in zip(self.forms, self.images, strict=True)])

    def episode(self) -> Episode:
        drawn = np.stack([x.images[rows] for x, rows in zip(self.forms, self.images, strict=True)])
        return self.divided(drawn)

    def divided(self, drawn: Array) -> Episode:
        """From [ways, shots + queries, ...]."""

        def labelled(images: Array) -> Labelled:
            labels = np.arange(len(images), dtype=np.int32).repeat(images.shape[1])
            return Labelled(np.concatenate(images), labels)

        return Episode(labelled(drawn[:, : self.shots]), labelled(drawn[:, self.shots :]))


class ClassPool:
    """Classes, each in every form that counts as a class: turned, or mirrored."""

    def __init__(
        self, classes: Sequence[ImageClass], rotations: bool, mirrors: bool = False
    ) -> None:
        groups: dict[tuple[str, int, int], list[Form]] = defaultdict(list)
        places = count()
        for number, each in enumerate(classes):
            for step in (1, -1) if mirrors else (1,):
                for turns in range(4 if rotations else 1):
                    view = np.rot90(each.images[:, :, ::step], turns, axes=(1, 2))
                    form = Form(number, view, turns, each.keys, next(places))
                    groups[each.group or each.name, step, turns].append(form)
        self._groups = list(groups.values())
        self._forms = [form for group in self._groups for form in group]

    def __len__(self) -> int:
        return len(self._forms)

    def draw(
        self, rng: np.random.Generator, ways: int, shots: int, queries: int, from_a_group: int = 1
    ) -> Draw:
        """Up to `from_a_group` classes come from each group that is drawn."""
        forms = self._choose(rng, ways, from_a_group)
        images = [rng.choice(len(form.images), shots + queries, replace=False) for form in forms]
        return Draw(forms, np.array(images), shots)

    def _choose(self, rng: np.random.Generator, ways: int, from_a_group: int) -> list[Form]:
        if from_a_group == 1:
            return [self._forms[n] for n in rng.choice(len(self), ways, replace=False)]
        chosen: list[Form] = []
        spare: list[Form] = []
        for index in rng.permutation(len(self._groups)):
            group = self._groups[index]
            shuffled = [group[n] for n in rng.permutation(len(group))]
            chosen += shuffled[:from_a_group]
            spare += shuffled[from_a_group:]
            if len(chosen) >= ways:
                break
        return (chosen + spare)[:ways]
