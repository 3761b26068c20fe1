"""From an optimizer's test runs to the result document. Losses are compared as logarithms."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from stepsmith.arrays import NamedArrays
from stepsmith.evaluation.comparison import compare, describe
from stepsmith.evaluation.runner import Runs
from stepsmith.result import Comparison, Speedup, TaskReport
from stepsmith.series import Metric
from stepsmith.spec.workloads import Objective

LEARNED = "learned"


class Trial(NamedTuple):
    report: TaskReport
    curves: dict[str, NamedArrays]


def comparison_of(trials: Sequence[Trial], baselines: Sequence[str], metric: Metric) -> Comparison:
    learned = _runs(trials, LEARNED)
    reports = [trial.report for trial in trials]
    comparison = Comparison(
        tasks=len(trials),
        learned=describe(learned, metric),
        baselines=[
            compare(learned, name, _settings(reports, name), _runs(trials, name), metric)
            for name in baselines
        ],
        details=reports,
    )
    contenders = [comparison.learned, *comparison.baselines]
    for name, contender in zip([LEARNED, *baselines], contenders, strict=True):
        contender.curves["loss"] = np.exp(contender.curves["loss"]).tolist()
        contender.speedup = _speedup(reports, name) if "adam" in baselines else None
    return comparison


def _runs(trials: Sequence[Trial], name: str) -> Runs:
    runs = [trial.report.runs[name] for trial in trials]
    scores = {"diverged": np.array([run.diverged for run in runs])}
    for which in get_args(Objective):
        scores[f"log10_{which}"] = np.log10([getattr(run, which) for run in runs])
    curves = {
        curve: np.array(
            [_filled(trial.curves[name][curve], trial.report.steps) for trial in trials]
        )
        for curve in trials[0].curves[name]
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        return Runs(0, scores, curves | {"loss": np.log(curves["loss"])})


def _filled(curve: NDArray[Any], steps: int) -> NDArray[Any]:
    """A run with fewer steps than the curve has points leaves gaps: its last step goes in them."""
    used = np.unique(np.arange(steps) * len(curve) // steps)
    return curve[used[np.searchsorted(used, np.arange(len(curve)), "right") - 1]]


def _settings(reports: Sequence[TaskReport], name: str) -> dict[str, Any]:
    rates = [rate for report in reports if (rate := report.runs[name].learning_rate)]
    return {"learning_rate": float(np.median(rates)), "schedule": "linear"} if rates else {}


def _speedup(reports: Sequence[TaskReport], name: str) -> Speedup:
    steps, seconds = np.zeros((2, len(reports)))
    for n, report in enumerate(reports):
        run = report.runs[name]
        if run.steps_to_adam and run.seconds_to_adam:
            steps[n] = report.steps / run.steps_to_adam
            seconds[n] = report.runs["adam"].seconds / run.seconds_to_adam
    return Speedup(
        reached=np.count_nonzero(steps), steps=np.median(steps), seconds=np.median(seconds)
    )
