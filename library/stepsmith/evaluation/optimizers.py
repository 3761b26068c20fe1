"""Score a learned optimizer, and race it against classic ones that are tuned for each workload."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stepsmith.arrays import NamedArrays
from stepsmith.evaluation.baselines import TUNED_MOMENTS, search_rate
from stepsmith.evaluation.optimizer_summary import LEARNED, Trial, comparison_of
from stepsmith.evaluation.racing import shortest_run
from stepsmith.evaluation.runner import Merit
from stepsmith.optimizer_runs import Scorer, Stepper
from stepsmith.parallel import on_all_cores
from stepsmith.result import Comparison, Protocol, Result, RunReport, TaskReport
from stepsmith.rules import classic_rule
from stepsmith.rules.learned_rate import LearnedRate, phi_for_rate_factor
from stepsmith.series import metric_of
from stepsmith.spec import JobSpec
from stepsmith.spec.outer import LONG_HORIZON_FACTOR
from stepsmith.tasks.optimizer import LOSS_FLOOR, OptimizerFamily, OptimizerTask

log = logging.getLogger(__name__)

_MOMENTS = TUNED_MOMENTS | {"epsilon": 1e-8}
# Settings, and the power of ten at which the search for a rate starts.
_VARIANTS: dict[str, list[tuple[dict[str, Any], float]]] = {
    "adam": [(_MOMENTS, -2.0)],
    "adafactor": [
        ({"beta_1": 0.9, "multiply_by_parameter_scale": True}, -1.0),
        ({"beta_1": 0.9, "multiply_by_parameter_scale": False}, -2.0),
    ],
    "muon": [(_MOMENTS | {"weight_decay": 0.0}, -1.5)],
}


class _Entrant(NamedTuple):
    stepper: Stepper
    phi: NamedArrays
    learning_rate: float | None = None


class OptimizerEvaluator:
    def __init__(
        self,
        spec: JobSpec,
        family: OptimizerFamily,
        stepper: Stepper,
        scorer: Scorer,
        device: str,
        on_progress: Callable[[], None],
    ) -> None:
        self._spec, self._family, self._stepper, self._scorer = spec, family, stepper, scorer
        self._device, self._on_progress = device, on_progress
        self._metric = metric_of(dict(family.spec))
        self._classic: dict[str, list[tuple[Stepper, float]]] = {
            name: [
                (Stepper(LearnedRate(classic_rule(name, 1.0, settings), "linear")), exponent)
                for settings, exponent in _VARIANTS[name]
            ]
            for name in spec.evaluation.baselines
            if name in _VARIANTS
        }

    def validate(self, phi: NamedArrays) -> tuple[dict[str, float], Merit]:
        entrant, tasks = _Entrant(self._stepper, phi), range(self._spec.outer.validation_tasks)
        logs = on_all_cores(
            lambda index: self._log_goal(entrant, self._family.sample("validation", index))[0],
            tasks,
            self._device,
        )
        mean = float(np.mean(logs))
        merit = -mean / math.log(10)
        return {"loss": float(np.float32(math.exp(mean)))}, (merit, merit)

    def result(self, phi: NamedArrays, untrained: NamedArrays, protocol: Protocol) -> Result:
        sizes, phis = self._spec.evaluation, {LEARNED: phi, "untrained": untrained}
        return Result(
            **dict(self._compare(phis, sizes.tasks, 1)),
            metric=self._metric.name,
            higher_is_better=self._metric.higher_is_better,
            protocol=protocol,
            long_horizon=self._compare(phis, sizes.long_tasks, LONG_HORIZON_FACTOR)
            if sizes.long_tasks
            else None,
        )

    def _compare(self, phis: dict[str, NamedArrays], tasks: int, factor: int) -> Comparison:
        workloads = self._family.spec.workloads
        groups = on_all_cores(
            lambda first: self._on_workload(phis, range(first, tasks, workloads), factor),
            range(min(tasks, workloads)),
            self._device,
        )
        trials = [trial for group in groups for trial in group]
        return comparison_of(trials, self._spec.evaluation.baselines, self._metric)

    def _on_workload(self, phis: dict[str, NamedArrays], tests: range, factor: int) -> list[Trial]:
        family, sizes = self._family, self._spec.evaluation
        number = family.workload_number("test", tests[0])
        name = family.workload(number).name
        tuning = [family.task_on(number, "validation", n) for n in range(sizes.tuning_tasks)]
        steps = factor * int(tuning[0].horizon)
        log.info("Comparing on %s, for %d steps", name, steps)
        tuning = [task.with_horizon(steps) for task in tuning]
        entrants = {
            each: _Entrant(self._stepper, phis[each]) if each in phis else self._tuned(each, tuning)
            for each in (LEARNED, *sizes.baselines)
        }
        for entrant in entrants.values():  # compiles, off the clock
            entrant.stepper.run(entrant.phi, family.sample("test", tests[0]).with_horizon(1))
        return [
            self._trial(name, entrants, family.sample("test", index).with_horizon(steps))
            for index in tests
        ]

    def _tuned(self, name: str, tasks: Sequence[OptimizerTask]) -> _Entrant:
        tried: list[tuple[float, _Entrant]] = []
        for stepper, first_exponent in self._classic[name]:

            def merit_at(exponent: float, stepper: Stepper = stepper) -> Merit:
                entrant = _Entrant(stepper, phi_for_rate_factor(10**exponent), 10**exponent)
                loss = sum(self._log_goal(entrant, task)[0] for task in tasks)
                tried.append((loss, entrant))
                return -loss, -loss

            search_rate(merit_at, first_exponent)
        return min(tried, key=lambda each: (each[0], each[1].learning_rate))[1]

    def _trial(self, name: str, entrants: dict[str, _Entrant], task: OptimizerTask) -> Trial:
        runs, curves = {}, {}
        for each, entrant in entrants.items():
            runs[each], curves[each] = self._report(entrant, task)
        if adam := runs.get("adam"):
            target = getattr(adam, task.goal)
            for each, run in runs.items():
                if getattr(run, task.goal) <= target and not run.diverged:
                    found = (int(task.horizon), run.seconds)
                    if run is not adam:
                        found = self._race(entrants[each], task, target, run.seconds)
                    run.steps_to_adam, run.seconds_to_adam = found
        return Trial(TaskReport(workload=name, steps=int(task.horizon), runs=runs), curves)

    def _report(self, entrant: _Entrant, task: OptimizerTask) -> tuple[RunReport, NamedArrays]:
        """A run that ends above its first training loss has diverged, and scores its first losses.

        One run at 1e30 would otherwise widen the interval until a bad φ looked `unclear`.
        """
        self._on_progress()
        finish, scorer = entrant.stepper.run(entrant.phi, task), self._scorer
        training, held_out = (
            scorer.loss(task, finish.params, which) for which in ("training_loss", "held_out_loss")
        )
        first = scorer.first_loss(task, "training_loss")
        if diverged := not (training <= first and math.isfinite(held_out)):
            training, held_out = first, scorer.first_loss(task, "held_out_loss")
        report = RunReport(
            training_loss=max(training, LOSS_FLOOR),
            held_out_loss=max(held_out, LOSS_FLOOR),
            diverged=diverged,
            seconds=finish.seconds,
            learning_rate=entrant.learning_rate,
        )
        return report, finish.curves

    def _race(
        self, entrant: _Entrant, task: OptimizerTask, target: float, whole_seconds: float
    ) -> tuple[int, float]:
        seconds = {int(task.horizon): whole_seconds}

        def reaches(steps: int) -> bool:
            log_loss, seconds[steps] = self._log_goal(entrant, task.with_horizon(steps))
            return log_loss <= math.log(target)

        steps = shortest_run(reaches, int(task.horizon))
        return steps, seconds[steps]

    def _log_goal(self, entrant: _Entrant, task: OptimizerTask) -> tuple[float, float]:
        """And the seconds that the run took."""
        self._on_progress()
        finish, first = (
            entrant.stepper.run(entrant.phi, task),
            self._scorer.first_loss(task, task.goal),
        )
        return self._scorer.log_goal(task, finish.params, first), finish.seconds
