"""`stepsmith.train`: the same run as a job, in this process."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from stepsmith.errors import DivergedError
from stepsmith.family import Family
from stepsmith.learned import Learned
from stepsmith.local_resources import LocalResources
from stepsmith.paths import check_writable
from stepsmith.resources import Resources
from stepsmith.result import Result
from stepsmith.series import Curves
from stepsmith.spec import JobSpec, SpecSource, parse_spec, read_spec
from stepsmith.spec.base import with_defaults
from stepsmith.training.observer import Observer
from stepsmith.training.run import Run
from stepsmith.training.state import TrainingState
from stepsmith.weights import Weights

StepCallback = Callable[[int, dict[str, float]], None]
EvaluationCallback = Callable[[float, float | None], None]


class Trained(Learned):
    """φ, with the curves and the result of the run that made it."""

    def __init__(self, weights: Weights, metrics: Curves, result: Result) -> None:
        super().__init__(weights)
        self.metrics = metrics
        self.result = result


@dataclass
class _Recorder(Observer):
    out: str | PathLike[str] | None
    on_step: StepCallback | None
    on_progress: EvaluationCallback | None
    curves: Curves = field(default_factory=lambda: defaultdict(lambda: {"steps": [], "values": []}))

    def on_points(self, step: int, points: dict[str, float]) -> None:
        for name, value in points.items():
            self.curves[name]["steps"].append(step)
            self.curves[name]["values"].append(value)
        if self.on_step:
            self.on_step(step, points)

    def on_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        self.weights = weights
        if self.out is not None and not state.evaluated:
            Learned(weights).save(self.out)

    def on_evaluation(self, done: float, seconds_left: float | None) -> None:
        if self.on_progress:
            self.on_progress(done, seconds_left)


def train(
    spec: SpecSource,
    *,
    family: Family | None = None,
    out: str | PathLike[str] | None = None,
    on_step: StepCallback | None = None,
    on_evaluation: EvaluationCallback | None = None,
) -> Trained:
    """Meta-train and evaluate. `spec` is a mapping, or the path of a JSON or YAML file.

    `family` gives an `optimizer` task your own workloads.
    The file `out` is kept up to date with the best φ, so it outlives an interrupt. If the run
    diverges, the `DivergedError` carries the last good φ as `learned`.
    """
    with LocalResources(family=family) as resources:
        parsed = parse_spec(with_family(read_spec(spec), family), resources)
        return train_with(parsed, resources, out, on_step, on_evaluation)


def with_family(spec: dict[str, Any], family: Family | None) -> dict[str, Any]:
    """The spec records the function's name; the resources hold the function."""
    if family is None:
        return spec
    name = re.sub(r"\W", "", getattr(family, "__name__", ""), flags=re.ASCII)[:100] or "family"
    return spec | {
        "task": with_defaults(spec.get("task", {}), {"kind": "optimizer", "family": name})
    }


def train_with(
    spec: JobSpec,
    resources: Resources,
    out: str | PathLike[str] | None = None,
    on_step: StepCallback | None = None,
    on_evaluation: EvaluationCallback | None = None,
) -> Trained:
    if out is not None:
        check_writable(Path(out))
    recorder = _Recorder(out, on_step, on_evaluation)
    run = Run(spec, recorder, resources)
    try:
        state = run.train()
    except DivergedError as error:
        error.learned = Learned(recorder.weights)
        raise
    return Trained(recorder.weights, dict(recorder.curves), run.evaluate(state))
