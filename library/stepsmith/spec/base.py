"""What the sections of a spec are made of."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class TaskSpec(Section):
    """Each task kind has a `task` section of its own, which derives from this."""

    kind: str


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Integer = Annotated[int, BeforeValidator(_refuse_booleans)]
Number = Annotated[float, BeforeValidator(_refuse_booleans)]
Count = Annotated[Integer, Field(ge=1, le=100_000)]
Name = Annotated[str, Field(min_length=1, max_length=4096)]
Schedule = Literal["constant", "cosine", "linear"]


def or_alone(field: str, model: Any) -> BeforeValidator:
    """Lets a string stand for an object that has only this field."""
    return BeforeValidator(
        lambda given: {field: given} if isinstance(given, str) else given,
        json_schema_input_type=model | str,
    )


def with_defaults(given: Any, defaults: dict[str, Any]) -> Any:
    """Fill in defaults that depend on another field. Anything but a mapping is left to fail."""
    return defaults | given if isinstance(given, dict) else given
