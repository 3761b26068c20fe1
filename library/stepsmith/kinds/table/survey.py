"""Which rows and groups a job can use, and how they are split. This reads no feature."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import Part
from stepsmith.data.tables.encoding import classes_in, is_filled
from stepsmith.data.tables.groups import FEWEST_GROUPS, Cuts, Groups, cuts_between, in_parts
from stepsmith.data.tables.table import Table
from stepsmith.errors import InputError
from stepsmith.formats.wording import some_of
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.resources.base import Resources

_FEWEST_IN_A_PART = 2


class Split(NamedTuple):
    cuts: Cuts
    groups: dict[Part, NDArray[Any]]
    """In the order of their lots, which is as good as random."""


class _Counts(NamedTuple):
    table: Table
    groups: Groups
    rows: NDArray[Any]
    """Those that can be used."""
    sizes: NDArray[Any]


def _counted(task: TableTaskSpec, resources: Resources) -> _Counts:
    table = resources.table(task.dataset, task.needed_columns)
    groups = Groups.of(table.columns[task.group])
    rows = np.flatnonzero(np.all([*map(is_filled, table.columns.values())], axis=0))
    sizes = np.bincount(groups.codes[rows], minlength=len(groups.names))
    return _Counts(table, groups, rows, sizes)


class Survey:
    def __init__(self, task: TableTaskSpec, resources: Resources) -> None:
        self._task = task
        if (key := (Survey, task.dataset, *task.needed_columns)) not in resources.memo:
            resources.memo[key] = _counted(task, resources)
        counts: _Counts = resources.memo[key]
        self.table, self.groups, self.rows, self.sizes = counts

    def split(self, cuts: Cuts | None) -> Split:
        """`cuts` are those of the φ that the job goes on from."""
        task = self._task
        large = np.flatnonzero(self.sizes >= task.fewest_rows)
        if len(large) < FEWEST_GROUPS:
            advice = "; lower task.shots" if len(self.sizes) >= FEWEST_GROUPS else ""
            raise InputError(
                f"{len(large)} of the {len(self.sizes):,} groups have {task.fewest_rows} rows or "
                f"more, and it takes {FEWEST_GROUPS} such groups{advice * (task.shots > 1)}"
            )
        lots = self.groups.lots()[large]
        large, lots = large[np.argsort(lots)], np.sort(lots)
        cuts = cuts or cuts_between(lots)
        groups = {part: large[chosen] for part, chosen in in_parts(lots, cuts).items()}
        for part, chosen in groups.items():
            if len(chosen) < _FEWEST_IN_A_PART:
                raise InputError(
                    f"the split that φ was trained with leaves {len(chosen)} of these groups for "
                    f"the {part} part, and it takes {_FEWEST_IN_A_PART}"
                )
        return Split(cuts, groups)

    def rows_of(self, groups: NDArray[Any]) -> NDArray[Any]:
        return self.rows[np.isin(self.groups.codes[self.rows], groups)]

    def classes(self, groups: NDArray[Any] | None) -> list[Any]:
        """Of the target in these groups, or in all."""
        rows = self.rows if groups is None else self.rows_of(groups)
        return classes_in(self.table.taken(rows).columns[self._task.target])

    def caveats(self) -> Iterator[str]:
        task, rows = self._task, self.table.rows
        if lost := rows - len(self.rows):
            empty = " or ".join(map(repr, task.needed_columns))
            yield f"{lost:,} of the {rows:,} rows were left out, as {empty} is empty."
        if len(small := np.flatnonzero(self.sizes < task.fewest_rows)):
            names = some_of([self.groups.names[n] for n in small])
            yield f"Groups of fewer than {task.fewest_rows} rows were left out: {names}."
