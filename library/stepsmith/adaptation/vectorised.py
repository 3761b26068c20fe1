"""For kinds whose tasks are small: a meta-batch, or a part of the evaluation, is one program."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stepsmith.adaptation.runner import Runner
from stepsmith.adaptation.study import AdaptationStudy
from stepsmith.adaptation.task import AdaptationFamily, AdaptationTask
from stepsmith.core.arrays import NamedArrays, Shape
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.core.runtime import tf
from stepsmith.core.unroll import Unroll
from stepsmith.spec import JobSpec
from stepsmith.training.backprop import Backprop
from stepsmith.training.study import StudyInputs


class VectorisedFamily(ABC):
    objective_is_log = False
    shapes: Sequence[Shape]
    tasks_in_an_item: int
    """Of validation and test. All items have this size, so that each rule is compiled once."""

    @abstractmethod
    def batch(self, part: Part, first: int, count: int) -> AdaptationTask:
        """Tasks whose arrays are stacked. The same arguments always give the same tasks."""

    @abstractmethod
    def random_start(self, rng: np.random.Generator) -> NamedArrays: ...

    @abstractmethod
    def untaught(self) -> "VectorisedFamily": ...

    def sample(self, part: Part, index: int) -> AdaptationTask:
        task: AdaptationTask = tf.nest.map_structure(
            lambda x: x[0] if isinstance(x, np.ndarray) else x, self.batch(part, index, 1)
        )
        return task


class VectorisedRunner(Runner):
    is_vectorised = True
    _family: VectorisedFamily
    _untaught: VectorisedFamily

    def _rows(
        self, run: Any, phi: NamedArrays, part: Part, tasks: range, fresh: bool, keep: bool
    ) -> NamedArrays:
        self._on_progress()
        family = self._untaught if fresh else self._family
        if fresh:
            rng = generator(self._spec.seed, f"baseline start for {part}", tasks.start)
            phi = family.random_start(rng)
        rows = run(*self._begun(phi, family.batch(part, tasks.start, family.tasks_in_an_item)))
        return {name: np.asarray(values)[: len(tasks)] for name, values in rows.items()}


class VectorisedStudy(AdaptationStudy):
    family: VectorisedFamily
    estimates_whole_batches = True

    @property
    def _item_size(self) -> int:
        return self.family.tasks_in_an_item

    def _runner(self, spec: JobSpec, family: AdaptationFamily, inputs: StudyInputs) -> Runner:
        return VectorisedRunner(spec, family, inputs.on_progress)

    def _estimator(self, unroll: Unroll, device: str) -> Backprop:
        batch = partial(self.family.batch, "train", count=self._spec.outer.meta_batch)
        return Backprop(unroll.vectorised(), batch, device)
