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
from stepsmith.core.randomness import generator
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.kinds.optimizer.workloads.task import OptimizerTask
from stepsmith.spec.estimators import EvolutionSpec, PersistentEvolutionSpec
from stepsmith.training.estimator import Estimate

Settings = TypeVar("Settings", EvolutionSpec, PersistentEvolutionSpec)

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
        """L⁺ and L⁻, at most the first loss; and (L⁺ − L⁻) / 2, clipped."""
        first = self.scorer.first_loss(task, task.goal)
        # Where both runs blow up, the one that does so less still shows the way back.
        up, down = (self.scorer.log_goal(task, params, _WORST_BLOW_UP * first) for params in ends)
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
        task, (noise, pair) = self.sample(index), self._pair(phi, index)
        ends = [self.stepper.final_params(each, task) for each in pair]
        return self._estimate(*self._scored(task, ends), noise), {}
