"""Turn the test runs of φ and of the baselines into the result document's entries."""

from dataclasses import dataclass
from typing import Any

from stepsmith.adaptation.runner import Runs
from stepsmith.formats.result import Baseline, Contender, Interval
from stepsmith.formats.series import Metric
from stepsmith.training.statistics import interval, verdict


@dataclass(frozen=True)
class Judge:
    """For tasks that are drawn independently of each other."""

    metric: Metric

    def describe(self, runs: Runs) -> Contender:
        scores = self._scores(runs)
        return Contender(
            **dict(scores.pop(self.metric.score)),
            diverged=int(runs.scores["diverged"].sum()),
            other_scores=scores,
            curves={name: values.mean(axis=0).tolist() for name, values in runs.curves.items()},
        )

    def compare(self, learned: Runs, name: str, settings: dict[str, Any], runs: Runs) -> Baseline:
        difference = self._difference(learned, runs)
        return Baseline(
            **dict(self.describe(runs)),
            name=name,
            settings=settings,
            difference=difference,
            verdict=verdict(difference, self.metric.higher_is_better),
        )

    def _scores(self, runs: Runs) -> dict[str, Interval]:
        return {name: interval(x) for name, x in runs.scores.items() if name != "diverged"}

    def _difference(self, learned: Runs, runs: Runs) -> Interval:
        return interval(learned.scores[self.metric.score] - runs.scores[self.metric.score])
