"""Judge runs on a table's tasks, by intervals that cover the choice of test groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.adaptation.judge import Judge
from stepsmith.adaptation.runner import Runs
from stepsmith.formats.result import Interval
from stepsmith.training.statistics import interval


@dataclass(frozen=True)
class GroupJudge(Judge):
    """Tasks of one group share its rows, so together they are one observation."""

    groups: NDArray[Any]

    def _scores(self, runs: Runs) -> dict[str, Interval]:
        scores = {name: self._interval(x) for name, x in runs.scores.items() if name != "diverged"}
        for name, score in scores.items():
            ends = np.clip([score.low, score.high], 0, 1 if name == "accuracy" else np.inf)
            score.low, score.high = ends.tolist()
        return scores

    def _difference(self, learned: Runs, runs: Runs) -> Interval:
        return self._interval(learned.scores[self.metric.score] - runs.scores[self.metric.score])

    def _interval(self, values: NDArray[Any]) -> Interval:
        return interval(values, self.groups)
