"""The regression task of Finn et al. (2017): y = A·sin(x − phase), from a few points."""

from collections.abc import Sequence

import numpy as np

from stepsmith.adaptation.networks import network_for
from stepsmith.adaptation.task import (
    AdaptationTask,
    Examples,
    random_start,
    rule_shapes,
    support_batches,
    untaught,
)
from stepsmith.core.arrays import NamedArrays, Shape
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.kinds.sinusoid.spec import SinusoidTaskSpec
from stepsmith.spec import JobSpec


class SinusoidFamily:
    objective_is_log = False

    def __init__(self, spec: JobSpec) -> None:
        assert isinstance(spec.task, SinusoidTaskSpec)
        self._spec, self._task = spec, spec.task
        self._network = network_for(spec.network, (1,), 1, spec.method.adapt)
        self.shapes: Sequence[Shape] = rule_shapes(self._network)

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        return random_start(self._network, rng)

    def untaught(self) -> "SinusoidFamily":
        return SinusoidFamily(untaught(self._spec, "zero"))

    def sample(self, part: Part, index: int) -> AdaptationTask:
        rng, shots = generator(self._spec.seed, part, index), self._task.shots
        amplitude, phase = rng.uniform(0.1, 5), rng.uniform(0, np.pi)

        def points(count: int) -> Examples:
            x = rng.uniform(-5, 5, count)
            y = amplitude * np.sin(x - phase)
            return Examples(x[:, None].astype(np.float32), y.astype(np.float32))

        batches = support_batches(self._spec, shots, index if part == "train" else 0)
        support, queries = points(shots), points(self._task.queries)
        return AdaptationTask(self._network, support, batches, queries, fixed={})
