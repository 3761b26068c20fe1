"""The tables that need no upload."""

from collections.abc import Callable, Mapping
from typing import Any

BUILT_IN_TABLES: dict[str, Callable[[], Mapping[str, Any]]] = {}
"""For each name, a function that gives the table's columns."""
