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
    """A Keras model with its loss and its data, for an optimizer to learn to train.

    Args:
        model: Builds the model, with fresh weights at each call.
        loss: From (targets, outputs) to a loss, as in Keras. It must be positive, as its logarithm
            is taken.
        train: The training examples, as (inputs, targets).
        validation: The held-out examples by which φ is selected and the baselines are tuned.
        test: The held-out examples of the final comparison.
        name: What the result calls it.
    """

    model: Callable[[], Any]
    loss: Callable[[Any, Any], Any]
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
