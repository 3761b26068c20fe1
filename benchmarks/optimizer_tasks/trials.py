"""Score designs of `tensor_lstm` against tuned Adam, on one task at several lengths and starts."""

from typing import NamedTuple

import jax
import numpy as np

from stepsmith.core.phi import first_phi
from stepsmith.rules import classic_rule
from stepsmith.rules.learned_rate import LearnedRate
from stepsmith.rules.tensor_lstm import TensorLstm
from stepsmith.spec.methods import TensorLstmSpec
from stepsmith.spec.tensor_lstm import Design

from .parts import Task
from .population import Population, Subject

_ADAM = LearnedRate(classic_rule("adam", 1.0, {"beta_2": 0.98, "epsilon": 1e-8}), "linear")
_RATES = np.log(6e-4 * 2.4 ** np.arange(7), dtype="float32")[:, None]
_EARLIER_STEPS, _EARLIER_RATE = 1500, np.log([[5e-3]], dtype="float32")
_LEAST_SLOPE = 0.02


class Trial(NamedTuple):
    steps: int
    style: str = "keras"
    told: bool = True
    """Whether the rule knows the run's length."""

    def __str__(self) -> str:
        return f"{self.steps} steps{'' if self.told else ' untold'}, {self.style}"


def _adam(log_rate):
    return _ADAM, {"log_rate_factor": log_rate}


def _designed(constants: dict):
    spec = TensorLstmSpec(kind="tensor_lstm")
    rule = TensorLstm(spec.model_copy(update={"design": Design().model_copy(update=constants)}))
    return rule, first_phi(rule, 0)


class Trials:
    def __init__(self, task: Task) -> None:
        self.task, subject, self._trained = task, Subject(task), None
        self._training, held_out = jax.device_put(task.data())
        self._scored = held_out if task.earlier else self._training
        if task.earlier:
            earlier = task.earlier()[0]
            weights, _ = Population(subject, _adam).run(
                _EARLIER_RATE, subject.start(0), earlier, earlier, 0, _EARLIER_STEPS
            )
            self._trained = [np.asarray(each[0]) for each in weights]
        if task.lora_rank:
            subject, self._trained = Subject(task, self._trained), None
        self._subject = subject
        self._adams, self._designs = Population(subject, _adam), Population(subject, _designed)
        self._yardsticks: dict[tuple, tuple[float, float]] = {}

    def usual(self, scale: float) -> list[Trial]:
        steps = max(round(scale * self.task.steps), 6)
        if self.task.earlier:
            return [Trial(steps), Trial(steps // 2, told=False)]
        return [Trial(steps), Trial(steps // 2, "pytorch"), Trial(steps // 3, told=False)]

    def doublings(self, designs: dict[str, np.ndarray], trial: Trial, seed: int) -> np.ndarray:
        """Each design's lead over tuned Adam, in units of what Adam gains from twice the steps."""
        level, slope = self.yardstick(trial, seed)
        return (level - self._log_losses(self._designs, designs, trial, seed)) / slope

    def yardstick(self, trial: Trial, seed: int) -> tuple[float, float]:
        """Tuned Adam's log loss, and how much higher that is after half the steps."""
        trial = trial._replace(told=True)
        if (trial, seed) not in self._yardsticks:
            whole, half = (
                self._log_losses(self._adams, _RATES, trial._replace(steps=steps), seed).min()
                for steps in (trial.steps, trial.steps // 2)
            )
            self._yardsticks[trial, seed] = whole, max(half - whole, _LEAST_SLOPE)
        return self._yardsticks[trial, seed]

    def _log_losses(self, population: Population, members, trial: Trial, seed: int) -> np.ndarray:
        start = self._trained or self._subject.start(seed, trial.style)
        _, losses = population.run(
            members, start, self._training, self._scored, seed, trial.steps, trial.told
        )
        return np.log(np.nan_to_num(np.asarray(losses), nan=1e30, posinf=1e30))
