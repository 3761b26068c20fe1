"""The `task` section of a table job."""

from typing import Literal

from pydantic import Field

from stepsmith.data.tables.encoding import Predicts
from stepsmith.spec.base import Count, Name, Number, TaskSpec


class TableTaskSpec(TaskSpec):
    """Learn to predict a column for a new group, from a few of that group's rows."""

    kind: Literal["table"]
    dataset: Name
    """An uploaded table's id, or `stores`. Locally, a path or a data frame."""
    target: Name
    """The column to predict."""
    group: Name
    """Rows with one value here are one task. Groups are split whole, so the test's are new."""
    features: list[Name] = Field([], max_length=10_000)
    """The columns to predict from. By default, all that vary and are not mere row names."""
    order: Name | None = None
    """A column of dates or numbers. With it, no query comes before its support rows."""
    shots: Count = 10
    """Support rows: those that are known of a new group. φ serves other counts too."""
    queries: Count = 32
    """The most rows that one fit is judged on."""
    predicts: Predicts = "number"
    """By default a `class` for text, and for whole numbers with two values."""
    judged_on: Literal["other_rows", "support"] = "other_rows"
    """With `support`, the aim is to reproduce the given rows, as in compressing a picture."""
    jitter: Number = Field(1.0, ge=0, le=10)
    """How far training shifts a task's inputs, against memorising groups. 0 for your own model."""
    scale_inputs: bool = True
    """Whether the features are standardised."""
    scale_target: bool = True
    """Whether a number is predicted in standardised form. Predictions are in its own units."""

    @property
    def needed_columns(self) -> list[str]:
        """A row in which one of these is empty is left out."""
        return [self.target, self.group, *filter(None, [self.order])]

    @property
    def fewest_rows(self) -> int:
        """Of a group."""
        return self.shots + (self.judged_on == "other_rows")

    @property
    def scored_rows(self) -> int:
        return self.shots if self.judged_on == "support" else self.queries
