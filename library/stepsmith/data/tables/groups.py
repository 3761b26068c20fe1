"""A table's groups, and the part of the split that each belongs to."""

import hashlib
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import HELD_OUT_SHARE, PARTS, Part
from stepsmith.data.tables.table import Cells, Texts

Cuts: TypeAlias = tuple[float, float]
"""Each group draws a lot from its name. Lots below the first cut are for testing, and those below
the second for validation.

A later job that keeps φ's cuts puts every group in the part that it had, even in a table that has
grown. So φ is never tested on a group that it was trained on, and needs to hold no group's name.
"""
FEWEST_GROUPS = 10


class Groups(NamedTuple):
    codes: NDArray[Any]
    """For each row, its place in `names`, or −1 for an empty cell."""
    names: list[str]

    @classmethod
    def of(cls, cells: Cells) -> "Groups":
        if isinstance(cells, Texts):
            return cls(*cells)
        is_known, codes = ~np.isnan(cells), np.full(len(cells), -1)
        values, codes[is_known] = np.unique(cells[is_known], return_inverse=True)
        if cells.dtype.kind == "M":
            return cls(codes, np.datetime_as_string(values, unit="auto").tolist())
        return cls(codes, [repr(each).removesuffix(".0") for each in values.tolist()])

    def lots(self) -> NDArray[np.float64]:
        """From 0 to 1. The seed has no say, so that jobs on one table can be compared."""
        digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in self.names)
        return np.frombuffer(b"".join(digests), "<u8").astype(np.float64) / 2.0**64


def cuts_between(lots: NDArray[np.float64]) -> Cuts:
    """Of at least `FEWEST_GROUPS` lots. Each cut lies between two, so it gives neither away."""
    ranked, held_out = np.sort(lots), round(HELD_OUT_SHARE * len(lots))
    test, validation = (float(ranked[n - 1 : n + 1].mean()) for n in (held_out, 2 * held_out))
    return test, validation


def in_parts(lots: NDArray[np.float64], cuts: Cuts) -> dict[Part, NDArray[np.bool_]]:
    """For each part, which groups it gets."""
    stretch = np.searchsorted(cuts, lots)
    return {part: stretch == n for n, part in enumerate(reversed(PARTS))}
