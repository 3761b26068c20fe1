"""The curves that a run records, and the metric that judges it."""

from typing import NamedTuple

Curves = dict[str, dict[str, list[float]]]
"""For each series, its `steps` and `values`, as a job's metrics have them."""


class Metric(NamedTuple):
    """The score by which φ is selected and judged."""

    name: str
    score: str
    higher_is_better: bool
