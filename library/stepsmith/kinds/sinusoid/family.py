"""The regression task of Finn et al. (2017): y = A·sin(x − phase), from a few points."""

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
from stepsmith.adaptation.vectorised import VectorisedFamily
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.kinds.sinusoid.spec import SinusoidTaskSpec
from stepsmith.spec import JobSpec


class SinusoidFamily(VectorisedFamily):
    tasks_in_an_item = 50

    def __init__(self, spec: JobSpec) -> None:
        assert isinstance(spec.task, SinusoidTaskSpec)
        self._spec, self._task = spec, spec.task
        self._network = network_for(spec.network, (1,), 1, spec.method.adapt)
        self.shapes = rule_shapes(self._network)

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        return random_start(self._network, rng)

    def untaught(self) -> "SinusoidFamily":
        return SinusoidFamily(untaught(self._spec, "zero"))

    def batch(self, part: Part, first: int, count: int) -> AdaptationTask:
        spec, shots, indices = self._spec, self._task.shots, range(first, first + count)
        draws = 2 + shots + self._task.queries
        u = np.array([generator(spec.seed, part, index).random(draws) for index in indices])
        amplitude, phase, x = 0.1 + 4.9 * u[:, :1], np.pi * u[:, 1:2], 10 * u[:, 2:] - 5
        x, y = x[..., None].astype(np.float32), (amplitude * np.sin(x - phase)).astype(np.float32)
        batches = None
        if (spec.method.batch_size or shots) < shots:
            orders = [support_batches(spec, shots, n if part == "train" else 0) for n in indices]
            batches = np.array(orders)
        support, queries = (Examples(x[:, s], y[:, s]) for s in (np.s_[:shots], np.s_[shots:]))
        return AdaptationTask(self._network, support, batches, queries, fixed={})
