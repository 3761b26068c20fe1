"""The work of validating and testing an optimizer: runs of one rule on one workload."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Work
from stepsmith.kinds.optimizer.family import OptimizerFamily
from stepsmith.kinds.optimizer.racing import shortest_run
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.kinds.optimizer.workloads.task import LOSS_FLOOR, OptimizerTask
from stepsmith.rules.learned_rate import phi_for_rate_factor
from stepsmith.training.baselines import TUNED_MOMENTS, VARIANTS, Merit, baseline_rule, search_rate

DIVERGENCE_FACTOR = 2.0
"""A run has diverged if it ends above this many times its first training loss."""

_ADAMS_MOMENTS = TUNED_MOMENTS | {"epsilon": 1e-8}
_FOR_LONG_RUNS = {"adam": _ADAMS_MOMENTS, "adafactor": {"beta_1": 0.9}, "muon": _ADAMS_MOMENTS}

Classic = dict[str, Any]
"""A baseline's `name`, the number of its `variant`, and its `rate`."""


class Trials:
    """`factor` multiplies a workload's horizon. Without `classic`, the rule is φ's own."""

    def __init__(
        self,
        family: OptimizerFamily,
        stepper: Stepper,
        scorer: Scorer,
        on_progress: Callable[[], None],
    ) -> None:
        self._family, self._stepper, self._scorer = family, stepper, scorer
        self._on_progress = on_progress
        self._classic: dict[str, Stepper] = {}
        self.work: Work = {
            "validate": self._validate,
            "tune": self._tune,
            "test": self._test,
            "race": self._race,
        }

    def _validate(self, phi: NamedArrays, index: int) -> NamedArrays:
        task, scorer = self._family.sample("validation", index), self._scorer
        self._on_progress()
        params = self._stepper.final_params(phi, task)
        return {
            "log_goal": scorer.log_goal(task, params, self._ceiling(task, task.goal)),
            "diverged": not scorer.loss(task, params, "training_loss")
            <= self._ceiling(task, "training_loss"),
        }

    def _tune(
        self, phi: NamedArrays, workload: int, factor: int, tasks: int, name: str, variant: int
    ) -> NamedArrays:
        tuning = [_longer(self._family.tuning_task(workload, n), factor) for n in range(tasks)]

        def merit_of(rate: float) -> Merit:
            classic = {"name": name, "variant": variant, "rate": rate}
            loss = sum(self._log_goal(phi, classic, task)[0] for task in tuning)
            return -loss, -loss

        (rate, (merit, _)), *_ = search_rate(
            merit_of, VARIANTS[name][variant].first_exponent
        ).items()
        return {"rate": np.array(rate), "loss": np.array(-merit)}

    def _test(
        self, phi: NamedArrays, index: int, factor: int, classic: Classic | None
    ) -> NamedArrays:
        """Beside the losses that the run reached are the `scores/` by which it is compared.

        A diverged run scores as if it had only just diverged. One run at 1e30 would otherwise
        widen the interval until a bad φ looked `unclear`.
        """
        task = self._ready(phi, classic, index, factor)
        finish = self._run(phi, classic, task)
        losses = {
            which: np.maximum(self._scorer.loss(task, finish.params, which), LOSS_FLOOR)
            for which in ("training_loss", "held_out_loss")
        }
        is_sound = losses["training_loss"] <= self._ceiling(task, "training_loss")
        diverged = not (is_sound and math.isfinite(losses["held_out_loss"]))
        report = {
            **losses,
            **{f"scores/{k}": self._ceiling(task, k) if diverged else v for k, v in losses.items()},
            **{f"curves/{name}": curve for name, curve in finish.curves.items()},
            "diverged": diverged,
            "seconds": finish.seconds,
            "steps": task.horizon,
        }
        return {name: np.asarray(value) for name, value in report.items()}

    def _race(
        self, phi: NamedArrays, index: int, factor: int, classic: Classic | None, target: float
    ) -> NamedArrays:
        """The shortest run that ends at `target`. If that is the whole run, it is not timed."""
        task, seconds = self._ready(phi, classic, index, factor), {}

        def reaches(steps: int) -> bool:
            log_loss, seconds[steps] = self._log_goal(phi, classic, task.with_horizon(steps))
            return log_loss <= math.log(target)

        steps = shortest_run(reaches, int(task.horizon))
        return {"steps": np.array(steps), "seconds": np.array(seconds.get(steps, 0.0))}

    def _ready(
        self, phi: NamedArrays, classic: Classic | None, index: int, factor: int
    ) -> OptimizerTask:
        """A test task whose run has been compiled, so that compiling is not timed."""
        task = _longer(self._family.sample("test", index), factor)
        self._run(phi, classic, task.with_horizon(1))
        return task

    def _ceiling(self, task: OptimizerTask, which: Any) -> float:
        return DIVERGENCE_FACTOR * self._scorer.first_loss(task, which)

    def _log_goal(
        self, phi: NamedArrays, classic: Classic | None, task: OptimizerTask
    ) -> tuple[float, float]:
        """And the seconds that the run took."""
        finish, ceiling = self._run(phi, classic, task), self._ceiling(task, task.goal)
        return self._scorer.log_goal(task, finish.params, ceiling), finish.seconds

    def _run(self, phi: NamedArrays, classic: Classic | None, task: OptimizerTask) -> Any:
        self._on_progress()
        if classic is None:
            return self._stepper.run(phi, task)
        name, ends = classic["name"], task.model.embeddings_and_head
        settings = _FOR_LONG_RUNS[name] | VARIANTS[name][classic["variant"]].settings
        key = json.dumps([name, classic["variant"], sorted(ends)])
        stepper = self._classic.setdefault(
            key, Stepper(baseline_rule(name, settings, "linear", ends))
        )
        return stepper.run(phi_for_rate_factor(classic["rate"]), task)


def _longer(task: OptimizerTask, factor: int) -> OptimizerTask:
    return task.with_horizon(factor * int(task.horizon))
