"""Judge runs on episodes, by intervals that cover the test's images and classes."""

from dataclasses import dataclass

from stepsmith.adaptation.judge import Judge
from stepsmith.adaptation.runner import Runs
from stepsmith.formats.result import Interval
from stepsmith.kinds.few_shot.statistics import Episodes, Misses


@dataclass(frozen=True)
class EpisodeJudge(Judge):
    """For episodes that are drawn from one set of images."""

    episodes: Episodes

    def _scores(self, runs: Runs) -> dict[str, Interval]:
        return {
            "accuracy": self.episodes.accuracy(self._misses(runs, "wrong")),
            "loss": self.episodes.loss(self._misses(runs, "loss")),
        }

    def _difference(self, learned: Runs, runs: Runs) -> Interval:
        return self.episodes.accuracy_gain(*(self._misses(x, "wrong") for x in (learned, runs)))

    def _misses(self, runs: Runs, which: str) -> Misses:
        return Misses.of(runs.answers[which], runs.answers["rival"], self.episodes.classes.shape[1])
