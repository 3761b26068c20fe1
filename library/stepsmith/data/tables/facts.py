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
    """How a text file wrote the cells of a `date` column."""


class Column(ColumnFormat):
    missing: int
    """Empty cells."""
    distinct: int
    """Different values, not counting empty cells. An `array` column counts its rows."""
    is_whole: bool = False
    """Whether a `number` column holds only whole numbers."""


class TableFacts(BaseModel):
    rows: int
    columns: list[Column]

    def column(self, name: object) -> Column | None:
        return next((each for each in self.columns if each.name == name), None)
