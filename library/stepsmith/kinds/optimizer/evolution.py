"""Antithetic evolution strategies on whole runs.

With ε standard normal, and the same start and batches for both signs:

    ∇ ≈ ε · (L(φ + σε) − L(φ − σε)) / 2σ

This sees a run's end, so it cannot teach the greed that a truncated gradient does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.executor import ESTIMATE, Executor
from stepsmith.core.randomness import generator
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.kinds.optimizer.workloads.task import OptimizerTask
from stepsmith.spec.estimators import EvolutionSpec, PersistentEvolutionSpec
from stepsmith.training.estimator import Estimate

Settings = TypeVar("Settings", EvolutionSpec, PersistentEvolutionSpec)

RUNS = f"{ESTIMATE}_runs"
_WORST_BLOW_UP = 1e9
_BLOW_UP_VOTES = 2.0
"""A diverged run counts double, so that small gains on other tasks cannot outweigh it."""


@dataclass
class Antithetic(Generic[Settings]):
    settings: Settings
    seed: int
    sample: Callable[[int], OptimizerTask]
    stepper: Stepper
    scorer: Scorer

    def _pair(self, phi: NamedArrays, index: int) -> tuple[NamedArrays, list[NamedArrays]]:
        """ε, and φ + σε and φ − σε."""
        rng, sigma = generator(self.seed, "perturbation", index), self.settings.sigma
        centre = {name: np.asarray(phi[name]) for name in sorted(phi)}
        noise = {name: rng.standard_normal(x.shape).astype(x.dtype) for name, x in centre.items()}
        return noise, [
            {name: x + step * noise[name] for name, x in centre.items()} for step in (sigma, -sigma)
        ]

    def _scored(self, task: OptimizerTask, ends: list[list[Array]]) -> tuple[list[float], float]:
        first = self.scorer.first_loss(task, task.goal)
        return self._compared(first, *(self._log_goal(task, params, first) for params in ends))

    def _log_goal(self, task: OptimizerTask, params: list[Array], first: float) -> float:
        # Where both runs blow up, the one that does so less still shows the way back.
        return self.scorer.log_goal(task, params, _WORST_BLOW_UP * first)

    def _compared(self, first: float, up: float, down: float) -> tuple[list[float], float]:
        """L⁺ and L⁻, at most the first loss; and (L⁺ − L⁻) / 2, clipped."""
        start = math.log(first)
        bound = (self.settings.clip or np.inf) * (_BLOW_UP_VOTES if max(up, down) > start else 1.0)
        return [min(up, start), min(down, start)], min(max((up - down) / 2, -bound), bound)

    def _estimate(self, losses: Sequence[float], half_gap: float, noise: NamedArrays) -> Estimate:
        slope, mean = half_gap / self.settings.sigma, np.array(np.mean(losses), np.float32)
        return Estimate(mean, {name: slope * value for name, value in noise.items()}, {})


class Evolution(Antithetic[EvolutionSpec]):
    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        return self._combined(phi, index, self.runs(phi, index, [0, 1]))

    def estimates(
        self, executor: Executor, phi: NamedArrays, indices: Sequence[int]
    ) -> list[tuple[Estimate, NamedArrays]]:
        """The same bits as `estimate`, but each run is an item, so a long pair can be shared."""
        items = [{"index": index, "signs": [sign]} for index in indices for sign in (0, 1)]
        found = list(executor.map(RUNS, phi, items))
        return [
            self._combined(phi, index, [first, up, down])
            for index, (first, up), (_, down) in zip(indices, found[::2], found[1::2], strict=True)
        ]

    def runs(self, phi: NamedArrays, index: int, signs: list[int]) -> list[float]:
        """The first loss, and then L⁺ for a sign of 0 and L⁻ for 1."""
        task, (_, pair) = self.sample(index), self._pair(phi, index)
        first = self.scorer.first_loss(task, task.goal)
        ends = (self.stepper.final_params(pair[sign], task) for sign in signs)
        return [first, *(self._log_goal(task, params, first) for params in ends)]

    def _combined(
        self, phi: NamedArrays, index: int, losses: list[float]
    ) -> tuple[Estimate, NamedArrays]:
        noise, _ = self._pair(phi, index)
        return self._estimate(*self._compared(*losses), noise), {}
