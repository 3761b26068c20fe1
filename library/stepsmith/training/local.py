"""`stepsmith.train`: the same run as a job, in this process."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike

from stepsmith.errors import DivergedError
from stepsmith.learned import Learned
from stepsmith.local_resources import LocalResources
from stepsmith.resources import Resources
from stepsmith.result import Result
from stepsmith.series import Curves
from stepsmith.spec import JobSpec, SpecSource, parse_spec
from stepsmith.training.observer import Observer
from stepsmith.training.run import Run
from stepsmith.training.state import TrainingState
from stepsmith.weights import Weights

StepCallback = Callable[[int, dict[str, float]], None]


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
    curves: Curves = field(default_factory=lambda: defaultdict(lambda: {"steps": [], "values": []}))

    def on_points(self, step: int, points: dict[str, float]) -> None:
        for name, value in points.items():
            self.curves[name]["steps"].append(step)
            self.curves[name]["values"].append(value)
        if self.on_step:
            self.on_step(step, points)

    def on_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        self.weights = weights
        if self.out is not None:
            Learned(weights).save(self.out)


def train(
    spec: SpecSource, *, out: str | PathLike[str] | None = None, on_step: StepCallback | None = None
) -> Trained:
    """Meta-train and evaluate. `spec` is a mapping, or the path of a JSON file.

    The file `out` is kept up to date with the best φ, so it outlives an interrupt. If the run
    diverges, the `DivergedError` carries the last good φ as `learned`.
    """
    with LocalResources() as resources:
        return train_with(parse_spec(spec, resources), resources, out, on_step)


def train_with(
    spec: JobSpec,
    resources: Resources,
    out: str | PathLike[str] | None = None,
    on_step: StepCallback | None = None,
) -> Trained:
    recorder = _Recorder(out, on_step)
    run = Run(spec, recorder, resources)
    try:
        state = run.train()
    except DivergedError as error:
        error.learned = Learned(recorder.weights)
        raise
    return Trained(recorder.weights, dict(recorder.curves), run.evaluate(state))
