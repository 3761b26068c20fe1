"""The curves that a run records, and the metric that judges it, known from its spec alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Curves = dict[str, dict[str, list[float]]]
"""For each series, its `steps` and `values`, as a job's metrics have them."""

_SERIES = {
    "few_shot": ("loss", "gradient_norm", "accuracy", "validation_loss", "validation_accuracy"),
    "sinusoid": ("loss", "gradient_norm", "validation_loss"),
    "optimizer": ("loss", "gradient_norm", "validation_loss"),
}


class Metric(NamedTuple):
    """The score by which φ is selected and judged."""

    name: str
    score: str
    higher_is_better: bool


def series_names(task_kind: str) -> tuple[str, ...]:
    return _SERIES[task_kind]


def metric_of(task: Mapping[str, Any]) -> Metric:
    if task["kind"] == "few_shot":
        return Metric("accuracy", "accuracy", higher_is_better=True)
    if task["kind"] == "sinusoid":
        return Metric("mean_squared_error", "loss", higher_is_better=False)
    name = f"log10_{task['objective']}"
    return Metric(name, name, higher_is_better=False)
