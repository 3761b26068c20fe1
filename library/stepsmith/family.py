"""A user's own task family: a function from a random generator to a `Workload`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, TypeAlias

import numpy as np

from stepsmith.errors import FamilyError

ENTRY_POINT_GROUP = "stepsmith.families"


@dataclass(frozen=True)
class Workload:
    """A Keras model, its loss and its data. Each part of the data is (inputs, targets)."""

    model: Callable[[], Any]
    """Builds the model, with fresh weights at each call."""
    loss: Callable[[Any, Any], Any]
    """(targets, outputs) → loss, as in Keras. It must be positive, as its logarithm is taken."""
    train: tuple[Any, Any]
    validation: tuple[Any, Any]
    test: tuple[Any, Any]
    name: str = ""


Family: TypeAlias = Callable[[np.random.Generator], Workload]


def installed_families() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def installed_family(name: str) -> Family:
    if name not in (installed := installed_families()):
        raise FamilyError(
            f"no task family {name!r} is installed here, in the entry point group "
            f"{ENTRY_POINT_GROUP}; there are: {', '.join(installed) or 'none'}"
        )
    family: Family = entry_points(group=ENTRY_POINT_GROUP)[name].load()
    return family
