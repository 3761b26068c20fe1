"""The workloads of an optimizer job, and the tasks that are drawn on them."""

import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stepsmith.core.arrays import NamedArrays, Shape
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.kinds.optimizer.spec import OptimizerTaskSpec
from stepsmith.kinds.optimizer.workloads.base import PureWorkload, drawn
from stepsmith.kinds.optimizer.workloads.task import OptimizerTask


class OptimizerFamily:
    """Training and validation take turns over the first workloads; the test has the next ones."""

    objective_is_log = True
    shapes: Sequence[Shape] = ()

    def __init__(
        self,
        task: OptimizerTaskSpec,
        seed: int,
        draw: Callable[[np.random.Generator, int], PureWorkload],
    ) -> None:
        self.spec, self._seed, self._draw = task, seed, draw
        self._workloads: dict[int, PureWorkload] = {}
        self._drawing = threading.Lock()

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        return {}

    def workload(self, number: int) -> PureWorkload:
        # Drawing may train a network, which runs on finished workloads need not wait for.
        if number not in self._workloads:
            with self._drawing:
                if number not in self._workloads:
                    rng = generator(self._seed, "workload", number)
                    self._workloads[number] = self._draw(rng, number)
        return self._workloads[number]

    def workload_number(self, part: Part, index: int) -> int:
        return index % self.spec.workloads + (self.spec.workloads if part == "test" else 0)

    def tuned_as(self, number: int) -> int:
        """The workload whose tuning of the baselines serves this test workload."""
        return number

    def tuning_task(self, number: int, index: int) -> OptimizerTask:
        return self.task_on(number, "validation", index)

    def sample(self, part: Part, index: int) -> OptimizerTask:
        return self.task_on(self.workload_number(part, index), part, index)

    def task_on(self, number: int, part: Part, index: int) -> OptimizerTask:
        """Outside training a workload has one horizon, for which a baseline can be tuned."""
        workload, rng = self.workload(number), generator(self._seed, part, index)
        horizon = drawn(rng, workload.horizon) if part == "train" else self._horizon_of(number)
        examples = workload.examples
        task = OptimizerTask.drawn(
            rng, workload.model, workload.batch_size, examples["train"], horizon
        )
        # The baselines' schedules know the length of a test run, so φ knows it too.
        tells_length = part == "test" or rng.random() >= self.spec.unknown_length_share
        return task._replace(
            goal=workload.objective,
            held_out=examples["test" if part == "test" else "validation"],
            tells_length=np.array(tells_length),
            scored_examples=workload.scored_examples,
        )

    def _horizon_of(self, number: int) -> int:
        return drawn(generator(self._seed, "horizon", number), self.workload(number).horizon)


class GroupFamily(OptimizerFamily):
    """Each workload is a group of a table's rows, and each part has groups of its own.

    A small group has too few rows to tune a rate on. So the baselines are tuned on the validation
    groups, where φ is selected too.
    """

    def __init__(
        self,
        task: OptimizerTaskSpec,
        seed: int,
        draw: Callable[[np.random.Generator, int], PureWorkload],
        numbers: Mapping[Part, Sequence[int]],
    ) -> None:
        super().__init__(task, seed, draw)
        self._numbers = numbers

    def workload_number(self, part: Part, index: int) -> int:
        return self._numbers[part][index % len(self._numbers[part])]

    def tuned_as(self, number: int) -> int:
        return next(x for x in self._numbers["test"] if self._sizes(x) == self._sizes(number))

    def tuning_task(self, number: int, index: int) -> OptimizerTask:
        batch_size, horizon = self._sizes(number)
        task = self.sample("validation", index)
        return task._replace(batch_size=batch_size).with_horizon(horizon)

    def _sizes(self, number: int) -> tuple[int, int]:
        return self.workload(number).batch_size, self._horizon_of(number)
