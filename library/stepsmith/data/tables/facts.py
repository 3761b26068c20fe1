"""What is known of a table without reading its rows."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

ColumnType = Literal["number", "date", "text", "array"]


class ColumnFormat(BaseModel):
    """How a column is read. φ keeps this, so that a few later rows are read as the table was."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    name: str
    type: ColumnType
    shape: tuple[int, ...] = ()
    """Of one cell of an `array` column."""
    date_format: str | None = None
    """Whether the day or the month came first in a `date` column, if its cells showed that."""
    thousands: str | None = None
    """The mark between thousands in a `number` column, if it had one."""
    digits: int | None = None
    """The length of the ids in a `text` column, if zeros pad them. A data frame may drop those."""
    truths: tuple[str, str] | None = None
    """How a `text` column spelled false and true. A data frame may hold those as booleans."""


class Column(ColumnFormat):
    missing: int
    """Empty cells."""
    distinct: int
    """Different values, not counting empty cells. An `array` column counts its rows."""
    is_whole: bool = False
    """Whether a `number` column holds only whole numbers."""

    @property
    def format(self) -> ColumnFormat:
        """Without the counts, which cover held-out rows too."""
        return ColumnFormat(**self.model_dump(include=set(ColumnFormat.model_fields)))


class TableFacts(BaseModel):
    rows: int
    columns: list[Column]
    notes: list[str] = []
    """What the reader did that the user should know of."""

    def column(self, name: object) -> Column | None:
        return next((each for each in self.columns if each.name == name), None)
