"""How an entrant is tuned, scored and raced on a task. No clock is read here."""

import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from .entrants import Entrant
from .store import Store
from .training import Losses, Task, Training, train

TUNING_SEED, SEEDS = 100, (101, 102, 103)
YARDSTICK = "adamw"
"""Its final loss is the race's target."""
_MOST_DOUBLINGS = 12
_HALVINGS = 5

Settings = dict[str, float]


def best_rate(loss_at: Callable[[float], float], first: float) -> float:
    """A rate that beats both its double and its half."""
    rate = first
    for _ in range(_MOST_DOUBLINGS):
        # Ties go to the lower rate, which leads out of a range where everything diverges.
        better = min(rate / 2, rate, rate * 2, key=loss_at)
        if better == rate:
            break
        rate = better
    return rate


def shortest_run(loss_after: Callable[[int], float], steps: int, target: float) -> float:
    """The length of a run that ends at `target`; infinite if one of `steps` does not.

    The length is halved until a run misses, and the log loss is interpolated in the log length.
    Each run has its schedule fitted to its length, since the middle of a long run says little of
    what a short one can do.
    """
    if not loss_after(steps) <= target:
        return math.inf
    for _ in range(_HALVINGS):
        fewer = math.ceil(steps / 2)
        if (missed := loss_after(fewer)) > target:
            share = math.log(missed / target) / math.log(missed / loss_after(steps))
            return fewer * (steps / fewer) ** share if math.isfinite(missed) else steps
        steps = fewer
    return steps


def _finite_or_infinite(losses: Losses) -> Losses:
    return Losses(*(math.inf if each and math.isnan(each) else each for each in losses))


class Contest:
    """Every method reads the runs that the store has, and makes those that it lacks."""

    def __init__(self, task: Task, entrants: dict[str, Entrant], store: Store) -> None:
        self.task, self._entrants, self._store = task, entrants, store

    def settings(self, name: str) -> Settings:
        """The rate is searched at the usual momentum, and the other momenta are tried at it."""
        if not (momenta := self._entrants[name].momenta):
            return {}

        def loss_at(rate: float, momentum: float = momenta[0]) -> float:
            settings = {"rate": rate, "momentum": momentum}
            return self.task.tuned_on(self._run(name, settings, TUNING_SEED, self.task.steps))

        first = self.task.first_rate if name == YARDSTICK else self.settings(YARDSTICK)["rate"]
        rate = best_rate(loss_at, first)
        return {"rate": rate, "momentum": min(momenta, key=partial(loss_at, rate))}

    def scored(self, name: str) -> list[Losses]:
        return [self._run(name, self.settings(name), seed, self.task.steps) for seed in SEEDS]

    def log_losses(self, name: str, pick: Callable[[Losses], float] | None = None) -> np.ndarray:
        """For each seed, the loss that the task is judged on, or the one that `pick` takes."""
        return np.log([(pick or self.task.judged)(each) for each in self.scored(name)])

    def divergences(self, name: str) -> int:
        """A run has diverged if it ends above where it began."""
        judged = self.task.judged
        runs = zip(self.scored(name), SEEDS, strict=True)
        return sum(judged(losses) > judged(self._start(seed)) for losses, seed in runs)

    def steps_to_target(self, name: str) -> float:
        """On the first scored seed, with the settings that were tuned for the whole run."""

        def loss_after(steps: int, name: str = name) -> float:
            return self.task.judged(self._run(name, self.settings(name), SEEDS[0], steps))

        whole = self.task.steps
        target = loss_after(whole, YARDSTICK)
        return whole if name == YARDSTICK else shortest_run(loss_after, whole, target)

    def _start(self, seed: int) -> Losses:
        return self._kept(f"start,seed={seed}", lambda: Training(self.task, seed).losses())

    def _run(self, name: str, settings: Settings, seed: int, steps: int) -> Losses:
        entrant = self._entrants[name]
        facts = settings | {"seed": seed, "steps": steps}
        key = ",".join([f"{name}{entrant.version()}", *(f"{k}={v:g}" for k, v in facts.items())])
        factory = partial(entrant.build, **settings)
        return self._kept(key, partial(train, self.task, factory, seed, steps))

    def _kept(self, key: str, compute: Callable[[], Losses]) -> Losses:
        def announced() -> Losses:
            losses = compute()
            print(f"{self.task.name}: {key}: {self.task.judged(losses):.4g}", file=sys.stderr)
            return losses

        return _finite_or_infinite(Losses(*self._store.get(self.task.name, key, announced)))
