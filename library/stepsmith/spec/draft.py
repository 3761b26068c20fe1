"""A spec as the user wrote it, while its defaults are filled in.

Nothing here refuses anything: what is wrong is left for validation to name.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from stepsmith.spec.base import with_defaults

T = TypeVar("T")


class Draft:
    def __init__(self, given: Mapping[str, Any]) -> None:
        sections = ("method", "estimator", "outer", "evaluation")
        self.spec: dict[str, Any] = {name: {} for name in sections} | dict(given)

    def fill(self, section: str, **defaults: Any) -> None:
        """Fields that are set already stay as they are."""
        self.spec[section] = with_defaults(self.spec[section], defaults)

    def inherit(self, section: str, earlier: dict[str, Any]) -> None:
        """Take an earlier job's section as the default, unless the user chose another kind."""
        if self.peek(section, "kind") in (None, earlier["kind"]):
            self.fill(section, **earlier)

    def peek(self, section: str, field: str) -> Any:
        found = self.spec.get(section)
        return found.get(field) if isinstance(found, dict) else None


def if_valid(adapter: TypeAdapter[T], given: Any) -> T | None:
    try:
        return adapter.validate_python(given)
    except ValidationError:
        return None


def clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
