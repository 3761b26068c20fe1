"""The result document: φ against tuned baselines, paired on the same test tasks."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["better", "worse", "unclear"]


class Document(BaseModel):
    """JSON has no NaN or infinity, so they are written as the strings "NaN" and "Infinity"."""

    model_config = ConfigDict(ser_json_inf_nan="strings", use_attribute_docstrings=True)


class Interval(Document):
    mean: float
    ci95: float
    """Half the width of the 95% confidence interval."""


class Contender(Interval):
    diverged: int
    """Test tasks on which the run diverged. They count in the mean."""
    other_scores: dict[str, Interval]
    curves: dict[str, list[float]]
    """Means over the test tasks, one value for each inner step."""


class Baseline(Contender):
    name: str
    settings: dict[str, Any]
    """What tuning on validation tasks chose."""
    difference: Interval
    """φ's score minus the baseline's, task by task."""
    verdict: Verdict
    """Said of φ: `unclear` unless the interval of the difference excludes zero."""


class Protocol(Document):
    transductive: bool
    """Whether a query can influence another query's prediction."""
    unseen_classes: bool
    test_examples: int | None
    """The images that few-shot test episodes are drawn from. Intervals hold for these images."""
    split_digest: str
    tuning_tasks: int
    weights_step: int
    """The outer step of the φ that was chosen on validation."""


class Result(Document):
    metric: str
    higher_is_better: bool
    tasks: int
    learned: Contender
    baselines: list[Baseline]
    protocol: Protocol
