"""The targets and the tables, in Markdown, from the runs that have finished."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter
from statistics import median

import numpy as np
from support.markdown import print_table

from . import timing
from .contest import YARDSTICK, Contest
from .entrants import META_TRAINED, OPEN_ENDED, RIVALS, SHIPPED, UNTUNED_RIVALS, Entrant
from .store import NotReadyError, Store
from .training import Task

_MISSING, _NONE = "not run", "–"
Measure = Callable[[Contest, str], object]


def outcome(ours: np.ndarray, theirs: np.ndarray) -> str:
    """A win or a loss is a gap between mean log losses beyond both deviations over the seeds."""
    gap = theirs.mean() - ours.mean()
    if abs(gap) <= max(ours.std(ddof=1), theirs.std(ddof=1)):
        return "tie"
    return "win" if gap > 0 else "loss"


def _if_ready(text: Callable[..., str], *arguments: object) -> str:
    with suppress(NotReadyError):
        return text(*arguments)
    return _MISSING


def _loss_ratio(contest: Contest, name: str, other: str = YARDSTICK) -> float:
    return np.exp(contest.log_losses(name).mean() - contest.log_losses(other).mean())


def _step_gain(contest: Contest, name: str) -> float:
    return contest.task.steps / contest.steps_to_target(name)


def _loss_cell(part: str) -> Measure:
    def cell(contest: Contest, name: str) -> str:
        logs = contest.log_losses(name, attrgetter(part))
        return f"{np.exp(logs.mean()):#.4g} ± {logs.std(ddof=1):.1%}"

    return cell


def _settings_cell(contest: Contest, name: str) -> str:
    return ", ".join(f"{value:.2g}" for value in contest.settings(name).values()) or _NONE


class Report:
    def __init__(self, tasks: list[Task], entrants: dict[str, Entrant], store: Store) -> None:
        self._entrants, self._store = entrants, store
        self._contests = [Contest(task, entrants, store) for task in tasks]

    def print_targets(self) -> None:
        fewer = "≥ 1.5× fewer in the median, and more than every rival"
        rows = [
            ("Seconds to tuned AdamW's final loss, start-up included", fewer, self._speed),
            ("Worst task", "At most 1.1× tuned AdamW's loss; no run diverges", self._worst),
            ("Against the rivals that need no tuning", "Lower on ≥ 90% of tasks", self._untuned),
            ("Against tuned Muon, at equal steps", "Level or better in the median", self._muon),
            ("A step on these tasks", "See `optimizer_cost.py`", self._step),
            ("Against the shipped rule", "Wins on half, loses on at most one", self._shipped),
            ("Leaving out `total_steps`", "None", self._open_ended),
        ]
        names = [name for name in (SHIPPED, META_TRAINED) if name in self._entrants]
        cells = [
            (what, target, *(_if_ready(measured, name) for name in names))
            for what, target, measured in rows
        ]
        titles = (self._entrants[name].title for name in names)
        print_table("Targets", ["What", "Target", *titles], cells)

    def print_tables(self, names: list[str]) -> None:
        def table(title: str, measure: Measure, pattern: str = "{}", **summaries) -> None:
            self._print_table(title, names, measure, pattern, summaries)

        spread = "the geometric mean ± the standard deviation over seeds"
        race = "AdamW's {} over each entrant's, to AdamW's final loss; 0 means not reached"
        judged = "Loss over AdamW's: held-out loss for fine-tuning, and otherwise training loss"
        table(judged, _loss_ratio, "{:.3f}", Median=median, Worst=max)
        table(f"Final training loss: {spread}", _loss_cell("training"))
        table(f"Held-out loss: {spread}", _loss_cell("held_out"))
        table("Tuned rates and momenta", _settings_cell)
        table("Runs that ended above their first loss", Contest.divergences, All=sum)
        names = [name for name in names if self._entrants[name].is_raced]
        table(race.format("steps"), _step_gain, "{:.2f}×", Median=median)
        table(race.format("seconds"), self._clock_gain, "{:.2f}×", Median=median)
        table(race.format("seconds without start-up"), self._warm_gain, "{:.2f}×", Median=median)
        table("Start-up and a step", self._timing, "{0.start_up:.2f} s, {0.step:.2g} s")

    def _print_table(
        self, title: str, names: list[str], measure: Measure, pattern: str, summaries: dict
    ) -> None:
        def row(heading: str, value: Callable[[str], object]) -> list[str]:
            return [
                heading,
                *(_if_ready(lambda n=name: pattern.format(value(n))) for name in names),
            ]

        rows = [row(c.task.name, lambda name, c=c: measure(c, name)) for c in self._contests]
        rows += [
            row(heading, lambda name, summary=summary: summary(self._each(measure, name)))
            for heading, summary in summaries.items()
        ]
        print_table(title, ["Task", *(self._entrants[name].title for name in names)], rows)

    def _each(self, measure: Callable, *names: str) -> list:
        return [measure(contest, *names) for contest in self._contests]

    def _timing(self, contest: Contest, name: str) -> timing.Timing:
        if name not in (timings := timing.stored(contest.task, self._store)):
            raise NotReadyError(name)
        return timings[name]

    def _clock_gain(self, contest: Contest, name: str) -> float:
        theirs, ours = (
            self._timing(contest, each).seconds_for(contest.steps_to_target(each))
            for each in (YARDSTICK, name)
        )
        return theirs / ours

    def _step_cost(self, contest: Contest, name: str) -> float:
        return self._timing(contest, name).step / self._timing(contest, YARDSTICK).step

    def _warm_gain(self, contest: Contest, name: str) -> float:
        return _step_gain(contest, name) / self._step_cost(contest, name)

    def _for_each(self, names: Iterable[str], text: Callable[[str], str]) -> str:
        return "; ".join(f"{self._entrants[name].title} {_if_ready(text, name)}" for name in names)

    def _speed(self, name: str) -> str:
        def gain(name: str) -> str:
            return f"{median(self._each(self._clock_gain, name)):.2f}×"

        rivals = self._for_each((each for each in RIVALS if each != YARDSTICK), gain)
        return f"{gain(name)} ({rivals})" if name == SHIPPED else gain(name)

    def _worst(self, name: str) -> str:
        worst = max(self._contests, key=lambda contest: _loss_ratio(contest, name))
        diverged = sum(self._each(Contest.divergences, name))
        return f"{_loss_ratio(worst, name):.3f}× ({worst.task.name}); {diverged} runs diverged"

    def _untuned(self, name: str) -> str:
        lower = np.array([self._each(_loss_ratio, name, rival) for rival in UNTUNED_RIVALS]) < 1
        counts = dict(zip(UNTUNED_RIVALS, lower.sum(1), strict=True))
        each = self._for_each(counts, lambda rival: f"on {counts[rival]}")
        return f"Lower than both on {lower.all(0).sum()} of {len(self._contests)} ({each})"

    def _muon(self, name: str) -> str:
        return f"{median(self._each(_loss_ratio, name, 'muon')):.3f}× its loss"

    def _step(self, name: str) -> str:
        costs = self._each(self._step_cost, name)
        return f"{min(costs):.2f}× to {max(costs):.2f}× AdamW's; {median(costs):.2f}× in the median"

    def _shipped(self, name: str) -> str:
        if name == SHIPPED:
            return _NONE
        logs = (self._each(Contest.log_losses, each) for each in (name, SHIPPED))
        found = Counter(map(outcome, *logs))
        return f"{found['win']} won, {found['tie']} tied and {found['loss']} lost"

    def _open_ended(self, name: str) -> str:
        if name != SHIPPED:
            return _NONE
        ratios = self._each(_loss_ratio, OPEN_ENDED, SHIPPED)
        return f"{median(ratios):.3f}× the loss in the median, and {max(ratios):.3f}× at worst"
