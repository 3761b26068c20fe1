"""Draw few-shot episodes from one part of a dataset."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.data.dataset import ImageClass
from stepsmith.data.viewing import Pixels
from stepsmith.tasks.base import Examples


class Episode(NamedTuple):
    """Images as a viewer shows them, labelled from 0."""

    support: Examples
    queries: Examples


class ClassPool:
    """Classes, each in every form that counts as a class: turned, or mirrored."""

    def __init__(
        self, classes: Sequence[ImageClass], rotations: bool, mirrors: bool = False
    ) -> None:
        groups: dict[tuple[str, int, int], list[Pixels]] = defaultdict(list)
        for each in classes:
            for step in (1, -1) if mirrors else (1,):
                for turns in range(4 if rotations else 1):
                    view = np.rot90(each.images[:, :, ::step], turns, axes=(1, 2))
                    groups[each.group or each.name, step, turns].append(view)
        self._groups = list(groups.values())
        self._classes = [images for group in self._groups for images in group]

    def __len__(self) -> int:
        return len(self._classes)

    def episode(
        self, rng: np.random.Generator, ways: int, shots: int, queries: int, from_a_group: int = 1
    ) -> Episode:
        """Up to `from_a_group` classes come from each group that is drawn."""
        drawn = [
            images[rng.choice(len(images), shots + queries, replace=False)]
            for images in self._choose(rng, ways, from_a_group)
        ]
        labels = np.arange(ways, dtype=np.int32)
        return Episode(
            Examples(np.concatenate([images[:shots] for images in drawn]), labels.repeat(shots)),
            Examples(np.concatenate([images[shots:] for images in drawn]), labels.repeat(queries)),
        )

    def _choose(self, rng: np.random.Generator, ways: int, from_a_group: int) -> list[Pixels]:
        if from_a_group == 1:
            return [self._classes[n] for n in rng.choice(len(self), ways, replace=False)]
        chosen: list[Pixels] = []
        spare: list[Pixels] = []
        for index in rng.permutation(len(self._groups)):
            group = self._groups[index]
            shuffled = [group[n] for n in rng.permutation(len(group))]
            chosen += shuffled[:from_a_group]
            spare += shuffled[from_a_group:]
            if len(chosen) >= ways:
                break
        return (chosen + spare)[:ways]
