"""Turn the test runs of φ and of the baselines into the result document's entries."""

from typing import Any

from stepsmith.evaluation.runner import Runs
from stepsmith.evaluation.statistics import interval, verdict
from stepsmith.result import Baseline, Contender
from stepsmith.series import Metric


def describe(runs: Runs, metric: Metric) -> Contender:
    scores = dict(runs.scores)
    diverged, main = scores.pop("diverged"), interval(scores.pop(metric.score))
    return Contender(
        mean=main.mean,
        ci95=main.ci95,
        diverged=int(diverged.sum()),
        other_scores={name: interval(values) for name, values in scores.items()},
        curves={name: values.mean(axis=0).tolist() for name, values in runs.curves.items()},
    )


def compare(
    learned: Runs, name: str, settings: dict[str, Any], runs: Runs, metric: Metric
) -> Baseline:
    difference = interval(learned.scores[metric.score] - runs.scores[metric.score])
    return Baseline(
        **dict(describe(runs, metric)),
        name=name,
        settings=settings,
        difference=difference,
        verdict=verdict(difference, metric.higher_is_better),
    )
