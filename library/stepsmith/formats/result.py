"""The result document: φ against tuned baselines, paired on the same test tasks."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field
from pydantic.json_schema import WithJsonSchema

from stepsmith.formats import wording

Verdict = Literal["better", "worse", "unclear"]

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
    """The distance from the mean to the farther end of the 95% confidence interval."""
    low: Figure = Field(default_factory=lambda given: given["mean"] - given["ci95"])
    high: Figure = Field(default_factory=lambda given: given["mean"] + given["ci95"])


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
    """Test tasks on which the run diverged. An optimizer's mean leaves them out."""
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
    other_differences: dict[str, Interval] = {}
    """The same for an optimizer's other loss."""
    verdict: Verdict
    """Said of φ: `unclear` unless the interval of the difference excludes zero."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return wording.LABELS[self.name]


class Protocol(Document):
    transductive: bool
    """Whether a query can influence another query's prediction."""
    unseen_classes: bool
    classes_in_doubt: bool = False
    """Whether the test classes may be new, though that cannot be shown. A caveat says why."""
    test_examples: int | None
    """The images that few-shot test episodes are drawn from."""
    test_groups: int | None = None
    """The new groups of a table that the test tasks are drawn from. Intervals are over these."""
    split_digest: str
    tuning_tasks: int
    weights_step: int
    """The outer step of the φ that was chosen on validation."""
    gained_nothing: bool = False
    """Whether the job's start is its result, as validation showed no later φ to be as good."""


class RunReport(Document):
    """One optimizer on one test task."""

    training_loss: Figure
    held_out_loss: Figure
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


class Table(Document):
    """A comparison for people to read. Its rows are φ, and then each baseline."""

    title: str
    headings: list[str]
    rows: list[list[str]]


class Predictions(Document):
    """Some test rows of a table job, in the target's own units. The lists have an entry a row."""

    target: str
    groups: list[str]
    true: list[Figure] | list[str]
    predicted: list[Figure] | list[str]


class ClassLabel(Document):
    name: str
    turns: int
    """Anticlockwise quarter turns of the class's images, where each turn is a class of its own."""


class ShownQuery(Document):
    key: str
    is_right: bool
    predicted: ClassLabel | None
    """None if the network's outputs were not finite."""


class ShownClass(Document):
    label: ClassLabel
    right: int
    """Of all this class's queries in the episode, whether they are shown or not."""
    support: list[str]
    """The keys of its first examples."""
    queries: list[ShownQuery]


class ShownEpisode(Document):
    right: int
    """Of all the episode's queries."""
    classes: list[ShownClass]


class Gallery(Document):
    """The first images of the first test episodes. Keys name the images within the dataset."""

    ways: int
    shots: int
    queries: int
    """For each class of a whole episode."""
    episodes: list[ShownEpisode]


class Reliability(Document):
    """How well a few-shot φ's probabilities, and its "none of these", hold on the test episodes.

    A picture of none of the classes is a query that is judged without its own class.
    """

    temperature: float
    """The logits are divided by it. It was fitted on validation episodes."""
    confidence: float
    """The mean probability of the likeliest class."""
    calibration_error: float
    """The mean gap between that probability and the accuracy, over ten bins."""
    uncalibrated_error: float
    """The same without the temperature."""
    auroc: float
    """The chance that a picture which belongs is nearer than one which does not."""
    outsiders_refused: float
    """The share of pictures of no class that get "none of these"."""
    members_refused: float
    """The share of the other pictures that get it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        return wording.reliability(self)


_OF_0_1_0 = (
    "This result was made by stepsmith 0.1.0, whose intervals and verdicts were too confident on "
    "small datasets, and which stated the first loss of a run that diverged. "
    "Evaluate the weights again before you rely on it."
)


class Result(Comparison):
    metric: str
    higher_is_better: bool
    protocol: Protocol
    long_horizon: Comparison | None = None
    """An optimizer's runs at ten times the horizon, with the baselines tuned again."""
    predictions: Predictions | None = None
    gallery: Gallery | None = None
    calibration: Reliability | None = None
    error_unit: str = ""
    """What a table's squared error is a multiple of."""
    caveats: list[str] = [_OF_0_1_0]
    """What a reader must know beside the figures. Only results of 0.1.0 were stored without any."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        """The verdict, in a sentence."""
        return wording.summary(self)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tables(self) -> list[Table]:
        """The comparison in words, and then that of any long horizon."""
        return [Table(**each) for each in wording.tables(self)]
