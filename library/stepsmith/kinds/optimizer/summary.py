"""From an optimizer's test runs to the result document. Losses are compared as logarithms."""

from collections.abc import Mapping, Sequence
from statistics import mode
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import NamedArrays
from stepsmith.formats.result import (
    Baseline,
    Comparison,
    Contender,
    Interval,
    RunReport,
    Speedup,
    TaskReport,
)
from stepsmith.kinds.optimizer.spec import Objective
from stepsmith.kinds.optimizer.trials import Classic
from stepsmith.kinds.optimizer.workloads.base import PureWorkload
from stepsmith.training.baselines import VARIANTS
from stepsmith.training.statistics import interval, verdict

LEARNED = "learned"


class Entrant(NamedTuple):
    """One optimizer, with an entry for each test task."""

    tuned: list[Classic | None]
    runs: list[NamedArrays]
    races: dict[int, NamedArrays]
    """The `steps` and `seconds` to Adam's loss, for the tasks on which it gets there."""

    def column(self, name: str) -> NDArray[Any]:
        return np.array([run[name] for run in self.runs])

    def losses(self, which: Sequence[Objective], prefix: str = "") -> NDArray[Any]:
        """`which` names a loss for each task."""
        return np.array([run[prefix + name] for run, name in zip(self.runs, which, strict=True)])


def clusters_of(workloads: Sequence[int]) -> NDArray[Any]:
    """Runs on one workload are alike, so each workload counts once. One alone speaks for itself."""
    return np.array(workloads) if len(set(workloads)) > 1 else np.arange(len(workloads))


def comparison_of(
    entrants: Mapping[str, Entrant], workloads: Sequence[tuple[int, PureWorkload]], metric: str
) -> Comparison:
    """`workloads` are each task's, with their numbers."""
    learned, adam = entrants[LEARNED], entrants.get("adam")
    clusters = clusters_of([number for number, _ in workloads])
    measures = {f"log10_{which}": [which] * len(workloads) for which in get_args(Objective)}
    measures[metric] = [workload.objective for _, workload in workloads]

    def difference(entrant: Entrant, which: Sequence[Objective]) -> Interval:
        ours, theirs = (each.losses(which, "scores/") for each in (learned, entrant))
        return interval(np.log10(ours / theirs), clusters)

    def baseline(name: str, entrant: Entrant) -> Baseline:
        differences = {key: difference(entrant, which) for key, which in measures.items()}
        gap = differences.pop(metric)
        found = verdict(gap, higher_is_better=False)
        is_less_safe = learned.column("diverged").sum() > entrant.column("diverged").sum()
        return Baseline(
            **dict(_described(entrant, adam, clusters, measures, metric)),
            name=name,
            settings=_settings(name, entrant),
            difference=gap,
            other_differences=differences,
            verdict="unclear" if found == "better" and is_less_safe else found,
        )

    return Comparison(
        tasks=len(workloads),
        learned=_described(learned, adam, clusters, measures, metric),
        baselines=[baseline(name, each) for name, each in entrants.items() if name != LEARNED],
        details=[
            TaskReport(
                workload=workload.name,
                steps=int(learned.runs[n]["steps"]),
                runs={name: _report(each, n) for name, each in entrants.items()},
            )
            for n, (_, workload) in enumerate(workloads)
        ],
    )


def _described(
    entrant: Entrant,
    adam: Entrant | None,
    clusters: NDArray[Any],
    measures: Mapping[str, Sequence[Objective]],
    metric: str,
) -> Contender:
    is_sound = ~entrant.column("diverged")
    scores = {
        key: interval(np.log10(entrant.losses(which)[is_sound]), clusters[is_sound])
        for key, which in measures.items()
    }
    return Contender(
        **dict(scores.pop(metric)),
        diverged=np.count_nonzero(~is_sound),
        other_scores=scores,
        curves=_mean_curves(entrant.runs),
        speedup=adam and _speedup(entrant, adam),
    )


def _mean_curves(runs: Sequence[NamedArrays]) -> dict[str, list[float]]:
    curves = {
        key.removeprefix("curves/"): np.array(
            [_filled(x[key], int(x["steps"])) for x in runs], float
        )
        for key in sorted(runs[0])
        if key.startswith("curves/")
    }
    with np.errstate(all="ignore"):
        means = {name: values.mean(0) for name, values in curves.items()}
        means["loss"] = np.exp(np.log(curves["loss"]).mean(0))
    return {name: values.tolist() for name, values in means.items()}


def _filled(curve: NDArray[Any], steps: int) -> NDArray[Any]:
    """A run with fewer steps than the curve has points leaves gaps: its last step goes in them."""
    used = np.unique(np.arange(steps) * len(curve) // steps)
    return curve[used[np.searchsorted(used, np.arange(len(curve)), "right") - 1]]


def _report(entrant: Entrant, task: int) -> RunReport:
    run, tuned, race = entrant.runs[task], entrant.tuned[task], entrant.races.get(task)
    return RunReport(
        **{name: run[name].item() for name in (*get_args(Objective), "diverged", "seconds")},
        learning_rate=tuned["rate"] if tuned else None,
        steps_to_adam=race["steps"].item() if race else None,
        seconds_to_adam=race["seconds"].item() if race else None,
    )


def _settings(name: str, entrant: Entrant) -> dict[str, Any]:
    """The variant that won on most tasks, and the median of its rates."""
    if not (tuned := [each for each in entrant.tuned if each]):
        return {}
    variant: int = mode(each["variant"] for each in tuned)
    rate = float(np.median([each["rate"] for each in tuned if each["variant"] == variant]))
    return {"learning_rate": rate, "schedule": "linear"} | VARIANTS[name][variant].settings


def _speedup(entrant: Entrant, adam: Entrant) -> Speedup:
    steps, seconds = np.zeros((2, len(entrant.runs)))
    for n, race in entrant.races.items():
        steps[n], seconds[n] = (adam.runs[n][name] / race[name] for name in ("steps", "seconds"))
    return Speedup(reached=len(entrant.races), steps=np.median(steps), seconds=np.median(seconds))
