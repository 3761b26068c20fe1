"""What a user can say about a file that could be read in two ways."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]
Delimiter = Literal["comma", "semicolon", "tab", "bar"]


class TableOptions(BaseModel):
    """How to read a table. None of these is needed unless an error asks for it."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    decimal: Decimal | None = None
    """The decimal mark."""
    dates: DateOrder | None = None
    """Whether 01/02/2024 is in February or in January."""
    text: list[str] = []
    """Columns to read as text, whatever they hold."""
    delimiter: Delimiter | None = None
    """What separates the cells of a text file."""
    skip_rows: int | None = Field(None, ge=0, le=10_000)
    """The number of lines above the header of a text file."""
    encoding: str | None = Field(None, max_length=40)
    """Of a text file that is neither UTF-8 nor UTF-16, such as `cp1252`."""
