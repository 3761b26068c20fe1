"""The examples of a job on the user's own model, ready for that model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import Part
from stepsmith.errors import InputError
from stepsmith.kinds.optimizer.own_model.fit import most_rows
from stepsmith.kinds.optimizer.spec import OwnModelWorkloads
from stepsmith.training.provenance import Provenance


class Share(NamedTuple):
    """The rows of one workload."""

    rows: dict[Part, NDArray[Any]]
    group: str | None


class Data(NamedTuple):
    inputs: list[NDArray[Any]]
    """For each of the model's inputs, with a row for each example."""
    targets: NDArray[Any]
    shares: list[Share]
    """One for each group, or one in all."""
    groups: dict[Part, list[int]] | None
    """The places in `shares` of each part's groups."""
    provenance: Provenance


def share_of(
    task: OwnModelWorkloads, rows: dict[Part, NDArray[Any]], group: str | None = None
) -> Share:
    """`rows` are in a random order."""
    if empty := [part for part in rows if not len(rows[part])]:
        raise InputError(f"the dataset has too few examples for a {empty[0]} part")
    return Share({part: rows[part][:most] for part, most in most_rows(task).items()}, group)


def renumbered(shares: list[Share]) -> tuple[NDArray[Any], list[Share]]:
    """The rows that the shares use, and the shares with places among those."""
    used = np.unique(np.concatenate([rows for each in shares for rows in each.rows.values()]))
    return used, [
        Share({part: np.searchsorted(used, own) for part, own in rows.items()}, group)
        for rows, group in shares
    ]
