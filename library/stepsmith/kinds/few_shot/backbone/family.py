"""Episodes of a backbone's features, in place of pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stepsmith.adaptation.task import Examples
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.parts import Part
from stepsmith.core.phi import START
from stepsmith.data.images.dataset import Dataset, Keys
from stepsmith.kinds.few_shot.family import FewShotFamily
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.spec import JobSpec
from stepsmith.spec.draft import clamp

_IMAGES_IN_AN_ITEM, _MOST_TASKS_IN_AN_ITEM = 1600, 20
"""Larger items no longer fit in the processor's cache."""


@dataclass
class Prepared:
    """What a study finds before its first task. Its families share it."""

    features: dict[str, Array] = field(default_factory=dict)
    """[tokens, width] by an image's key."""
    start: NamedArrays = field(default_factory=dict)

    def of(self, keys: Keys) -> Array:
        """[*keys.shape, tokens, width]"""
        rows = np.stack([self.features[key] for key in keys.ravel().tolist()])
        return rows.reshape(*keys.shape, *rows.shape[1:])


class FeatureFamily(FewShotFamily):
    def __init__(
        self, spec: JobSpec, task: FewShotTaskSpec, datasets: Sequence[Dataset], prepared: Prepared
    ) -> None:
        super().__init__(spec, task, datasets)
        self._prepared, self._has_fitted_start = prepared, True
        images = task.ways * (task.shots + task.queries)
        self.tasks_in_an_item = clamp(_IMAGES_IN_AN_ITEM // images, 1, _MOST_TASKS_IN_AN_ITEM)
        self._keys = {
            part: np.sort(np.concatenate([np.array([], str), *(x.keys for x in classes)]))
            for part, classes in datasets[0].parts.items()
        }
        self._places: dict[tuple[Part, int], Array] = {}

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        fitted = self._prepared.start if self._has_fitted_start else {}
        return super().random_start(rng) | {START + name: x for name, x in fitted.items()}

    def untaught(self) -> Self:
        family = super().untaught()
        family._has_fitted_start = False
        return family

    def features(self, part: Part) -> Array:
        """[images, tokens, width], of all the validation or test images."""
        return self._prepared.of(self._keys[part])

    def places(self, part: Part, tasks: range) -> list[Array]:
        """Of the support images and of the queries in `features`, as [tasks, ways, images]."""
        for index in tasks:
            if (part, index) not in self._places:
                keys = self.draw(part, index).keys
                self._places[part, index] = np.searchsorted(self._keys[part], keys)
        places = np.stack([self._places[part, index] for index in tasks])
        return np.split(places, [self._task.shots], 2)

    def _examples(self, part: Part, index: int) -> tuple[Examples, Examples]:
        draw = self.draw(part, index)
        support, queries = (
            Examples(self._prepared.of(keys), labels) for keys, labels in draw.divided(draw.keys)
        )
        return support, queries
