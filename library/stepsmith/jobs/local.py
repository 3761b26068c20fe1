"""A run in this process, with its curves kept in memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from stepsmith.core.paths import check_writable, write_whole
from stepsmith.core.progress import OnProgress
from stepsmith.data.models.conversion import converted, is_keras_model
from stepsmith.data.models.stored import StoredModel
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.result import Result
from stepsmith.formats.series import Curves
from stepsmith.formats.weights import Weights
from stepsmith.jobs.running import run_of
from stepsmith.resources.base import Resources
from stepsmith.resources.families import Family
from stepsmith.resources.naming import IN_MEMORY, LOCAL_MODEL, looked_up
from stepsmith.spec.base import with_defaults
from stepsmith.spec.job import JobSpec
from stepsmith.spec.reading import SpecSource
from stepsmith.training.observer import Observer

StepCallback = Callable[[int, dict[str, float]], None]


@dataclass
class Recorder(Observer):
    out: str | PathLike[str] | None = None
    on_step: StepCallback | None = None
    while_evaluating: OnProgress | None = None
    while_computing_features: OnProgress | None = None
    curves: Curves = field(default_factory=lambda: defaultdict(lambda: {"steps": [], "values": []}))

    def run(self, spec: JobSpec, resources: Resources) -> Result:
        """Afterwards, and after a `DivergedError`, `weights` is the best φ."""
        if self.out is not None:
            check_writable(Path(self.out))
        run = run_of(spec, self, resources)
        return run.evaluate(run.train())

    def on_features(self, done: float, seconds_left: float | None) -> None:
        if self.while_computing_features:
            self.while_computing_features(done, seconds_left)

    def on_points(self, step: int, points: dict[str, float]) -> None:
        for name, value in points.items():
            self.curves[name]["steps"].append(step)
            self.curves[name]["values"].append(value)
        if self.on_step:
            self.on_step(step, points)

    def on_checkpoint(self, state: TrainingState, weights: Weights) -> None:
        self.weights = weights
        if self.out is not None and not state.evaluated:
            write_whole(Path(self.out), weights.to_bytes())

    def on_evaluation(self, done: float, seconds_left: float | None) -> None:
        if self.while_evaluating:
            self.while_evaluating(done, seconds_left)


def with_family(spec: dict[str, Any], family: Family | None) -> dict[str, Any]:
    """The spec records the function's name; the resources hold the function."""
    if family is None:
        return spec
    name = re.sub(r"\W", "", getattr(family, "__name__", ""), flags=re.ASCII)[:100] or "family"
    return spec | {
        "task": with_defaults(spec.get("task", {}), {"kind": "optimizer", "family": name})
    }


def with_model(spec: dict[str, Any]) -> tuple[dict[str, Any], dict[str, StoredModel]]:
    """A Keras model, given as `model` or as its `id`, leaves the spec for the resources."""
    section = spec.get("model")
    section = section if isinstance(section, dict) else {"id": section}
    if not is_keras_model(given := section.get("id")):
        if isinstance(given, PathLike):
            return spec | {"model": {"kind": "keras"} | section | {"id": str(given)}}, {}
        return spec, {}
    model = looked_up("model", lambda _: converted(given), LOCAL_MODEL)
    return spec | {"model": {"kind": "keras"} | section | {"id": LOCAL_MODEL}}, {LOCAL_MODEL: model}


def without_frames(spec: SpecSource) -> tuple[SpecSource, dict[str, Any]]:
    """The spec with a name in place of a data frame, and the frame under that name."""
    if not (isinstance(spec, Mapping) and isinstance(task := spec.get("task"), Mapping)):
        return spec, {}
    if "dataset" not in task:
        return spec, {}
    dataset, frames = named_dataset(task["dataset"])
    return {**spec, "task": {**task, "dataset": dataset}}, frames


def named_dataset(dataset: Any) -> tuple[Any, dict[str, Any]]:
    """What a spec calls it, and the data frame under that name if it is one."""
    if isinstance(dataset, Mapping) or hasattr(dataset, "columns"):
        return IN_MEMORY, {IN_MEMORY: dataset}
    return fspath(dataset) if isinstance(dataset, PathLike) else dataset, {}
