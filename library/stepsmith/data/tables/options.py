"""What a user can say about a file that could be read in two ways."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stepsmith.errors import InputError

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
    """Of a text file that is not in UTF-8, such as `cp1252` or `utf-16`."""

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "TableOptions":
        try:
            return cls.model_validate({k: v for k, v in (given or {}).items() if v is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"the table option `{first['loc'][0]}` is wrong: {first['msg']}. "
                f"The options are {', '.join(cls.model_fields)}"
            ) from None
