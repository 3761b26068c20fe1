from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Integer = Annotated[int, BeforeValidator(_refuse_booleans)]
Number = Annotated[float, BeforeValidator(_refuse_booleans)]
Schedule = Literal["constant", "cosine"]


def with_defaults(given: Any, defaults: dict[str, Any]) -> Any:
    """Fill in defaults that depend on another field. Anything but a mapping is left to fail."""
    return defaults | given if isinstance(given, dict) else given
