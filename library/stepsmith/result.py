"""The result document: φ against tuned baselines, paired on the same test tasks."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, computed_field
from pydantic.json_schema import WithJsonSchema

Verdict = Literal["better", "worse", "unclear"]

_COMPARED = {
    "better": "better than",
    "unclear": "not clearly different from",
    "worse": "worse than",
}
_BASELINES = {
    "adam": "tuned Adam",
    "adafactor": "tuned Adafactor",
    "muon": "tuned Muon",
    "untrained": "its untrained self",
    "adam_finetune": "fine-tuning with Adam",
    "adafactor_finetune": "fine-tuning with Adafactor",
    "no_inner_steps": "taking no inner steps",
}
Figure = Annotated[
    float,
    WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}),
]
"""A number that need not be finite."""


class Document(BaseModel):
    """JSON has no NaN or infinity, so they are written as the strings "NaN" and "Infinity"."""

    model_config = ConfigDict(ser_json_inf_nan="strings", use_attribute_docstrings=True)


class Interval(Document):
    mean: Figure
    ci95: Figure
    """Half the width of the 95% confidence interval."""


class Speedup(Document):
    """How much shorter a run can be, and still end at tuned Adam's final loss."""

    reached: int
    """Test tasks on which it gets there within Adam's steps."""
    steps: float
    """Adam's steps over its own: the median over tasks, with 0 where it does not get there."""
    seconds: float
    """The same for the time, without compiling."""


class Contender(Interval):
    diverged: int
    """Test tasks on which the run diverged. They count in the mean."""
    other_scores: dict[str, Interval]
    curves: dict[str, list[Figure]]
    """Means over the test tasks, one value for each inner step or stretch of steps."""
    speedup: Speedup | None = None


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


class RunReport(Document):
    """One optimizer on one test task."""

    training_loss: float
    held_out_loss: float
    diverged: bool
    seconds: float
    learning_rate: float | None
    """Tuned for this workload and horizon."""
    steps_to_adam: int | None = None
    """The shortest run that was found to end at or below tuned Adam."""
    seconds_to_adam: float | None = None


class TaskReport(Document):
    workload: str
    steps: int
    runs: dict[str, RunReport]
    """By baseline, and `learned`."""


class Comparison(Document):
    tasks: int
    learned: Contender
    baselines: list[Baseline]
    details: list[TaskReport] | None = None
    """Every test task of an optimizer job."""


class Result(Comparison):
    metric: str
    higher_is_better: bool
    protocol: Protocol
    long_horizon: Comparison | None = None
    """An optimizer's runs at ten times the horizon, with the baselines tuned again."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        """The verdict, in one sentence."""
        clauses = [
            f"{words} {_listed(names)}"
            for verdict, words in _COMPARED.items()
            if (names := [_BASELINES[x.name] for x in self.baselines if x.verdict == verdict])
        ]
        sentence = f"φ reaches {self._score()}"
        sentence += f": {'; '.join(clauses)}" if clauses else ", and was compared with nothing"
        if diverged := sum(x.learned.diverged for x in (self, self.long_horizon) if x):
            sentence += f"; and {diverged} of its runs diverged"
        return f"{sentence}."

    def _score(self) -> str:
        mean = self.learned.mean
        if self.metric == "accuracy":
            classes = "new classes" if self.protocol.unseen_classes else "classes not held out"
            return f"{mean:.1%} accuracy on {classes}"
        name = self.metric.replace("log10_", "final ").replace("held_out", "held-out")
        value = 10**mean if self.metric.startswith("log10_") else mean
        return f"a {name.replace('_', ' ')} of {value:.3g}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
