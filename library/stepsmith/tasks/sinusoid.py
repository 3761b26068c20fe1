"""The regression task of Finn et al. (2017): y = A·sin(x − phase), from a few points."""

from collections.abc import Sequence

import numpy as np

from stepsmith.arrays import NamedArrays, Shape
from stepsmith.data.dataset import Dataset
from stepsmith.data.facts import Part
from stepsmith.networks import network_for
from stepsmith.randomness import generator
from stepsmith.series import metric_of
from stepsmith.spec import JobSpec
from stepsmith.spec.tasks import SinusoidTaskSpec
from stepsmith.tasks import adaptation
from stepsmith.tasks.adaptation import AdaptationTask
from stepsmith.tasks.base import Examples


class SinusoidFamily:
    objective_is_log = False
    datasets: Sequence[Dataset] = ()

    def __init__(self, spec: JobSpec, task: SinusoidTaskSpec) -> None:
        self._spec, self._task, self.metric = spec, task, metric_of(dict(task))
        self._network = network_for(spec.network, (1,), 1, spec.method.adapt)
        self.shapes: Sequence[Shape] = adaptation.rule_shapes(self._network)

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        return adaptation.random_start(self._network, rng)

    def untaught(self) -> "SinusoidFamily":
        return SinusoidFamily(adaptation.untaught(self._spec, "zero"), self._task)

    def sample(self, part: Part, index: int) -> AdaptationTask:
        rng, shots = generator(self._spec.seed, part, index), self._task.shots
        amplitude, phase = rng.uniform(0.1, 5), rng.uniform(0, np.pi)

        def points(count: int) -> Examples:
            x = rng.uniform(-5, 5, count)
            y = amplitude * np.sin(x - phase)
            return Examples(x[:, None].astype(np.float32), y.astype(np.float32))

        batches = adaptation.support_batches(self._spec, shots, index if part == "train" else 0)
        support, queries = points(shots), points(self._task.queries)
        return AdaptationTask(self._network, support, batches, queries, fixed={})
