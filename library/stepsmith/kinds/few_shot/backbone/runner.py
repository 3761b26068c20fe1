"""Run many episodes of a backbone's features as one program."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stepsmith.adaptation.networks.adapter import Adapter
from stepsmith.adaptation.runner import Runner
from stepsmith.adaptation.task import AdaptationTask, Examples, support_batches
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.parts import Part
from stepsmith.core.phi import start_of
from stepsmith.core.randomness import generator
from stepsmith.core.runtime import tf
from stepsmith.kinds.few_shot.backbone.family import FeatureFamily
from stepsmith.spec import JobSpec


class _Embedded(NamedTuple):
    phi: NamedArrays
    outputs: Array
    """The adapter's, for each image of a part."""


class FeatureRunner(Runner):
    """Episodes share their images, so each image goes through a φ's adapter only once."""

    is_vectorised = True
    _family: FeatureFamily
    _untaught: FeatureFamily

    def __init__(
        self, spec: JobSpec, family: FeatureFamily, on_progress: Callable[[], None]
    ) -> None:
        super().__init__(spec, family, on_progress)
        self._fresh = self._untaught.random_start(generator(spec.seed, "baseline start"))
        self._embedded: dict[Part, _Embedded] = {}
        self._embedding = threading.Lock()

    def _rows(
        self, run: Any, phi: NamedArrays, part: Part, tasks: range, fresh: bool, keep: bool
    ) -> NamedArrays:
        self._on_progress()
        family, phi = (self._untaught, self._fresh) if fresh else (self._family, phi)
        size = family.tasks_in_an_item
        support, queries = family.places(part, range(tasks.start, tasks.start + size))
        network = family.network(support.shape[1])
        assert isinstance(network, Adapter)
        with self._embedding:
            if (kept := self._embedded.get(part)) is None or kept.phi is not phi:
                outputs = network.through_frozen(start_of(phi), family.features(part), {})
                kept = self._embedded[part] = _Embedded(phi, outputs)

        def examples(places: Array) -> Examples:
            labels = np.indices(places.shape, np.int32)[1].reshape(size, -1)
            return Examples(tf.gather(kept.outputs, places.reshape(size, -1)), labels)

        batches = support_batches(self._spec, support[0].size)
        batches = None if batches is None else np.stack([batches] * size)
        head = family.kept(replace(network, is_applied=True))
        task = AdaptationTask(head, examples(support), batches, examples(queries), fixed={})
        rows = run(*self._begun(phi, task))
        return {name: np.asarray(values)[: len(tasks)] for name, values in rows.items()}
