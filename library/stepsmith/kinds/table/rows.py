"""A job's rows, encoded and sorted by part and group, and the drawing of tasks from them."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import PARTS, Part
from stepsmith.core.randomness import generator
from stepsmith.data.tables.encoding import Encoding
from stepsmith.data.tables.features import as_numbers
from stepsmith.data.tables.table import Table
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.kinds.table.survey import Survey

MOST_ROWS = 500_000
"""A larger table is sampled. A default job draws only about a million rows in all."""
_MOST_ROWS_OF_A_PART: dict[Part, int] = dict(
    zip(PARTS, (3 * MOST_ROWS // 5, MOST_ROWS // 5, MOST_ROWS // 5), strict=True)
)


class Chosen(NamedTuple):
    """Rows of the table, one group after another."""

    rows: NDArray[Any]
    groups: NDArray[Any]
    sizes: NDArray[Any]


class Draw(NamedTuple):
    """Places in `Rows`, as [tasks, rows]. Padding repeats a real row."""

    support: NDArray[Any]
    queries: NDArray[Any]
    is_query: NDArray[np.bool_]


class Rows(NamedTuple):
    """Of one part. A group's rows are in their order if there is one, and else shuffled."""

    inputs: NDArray[np.float32]
    targets: NDArray[Any]
    starts: NDArray[Any]
    sizes: NDArray[Any]
    names: list[str]

    def draw(self, task: TableTaskSpec, groups: NDArray[Any], rng: np.random.Generator) -> Draw:
        """A task from each of these groups."""
        starts, sizes, shots = self.starts[groups, None], self.sizes[groups, None], task.shots
        if task.judged_on == "support":
            places, is_real = _some(rng, sizes, shots)
            return Draw(starts + places, starts + places, is_real)
        if task.order:
            cuts = shots + rng.integers(sizes - shots)
            later, is_real = _some(rng, sizes - cuts, task.queries)
            return Draw(starts + cuts + np.arange(-shots, 0), starts + cuts + later, is_real)
        places, is_real = _some(rng, sizes, shots + task.queries)
        return Draw(starts + places[:, :shots], starts + places[:, shots:], is_real[:, shots:])


def chosen_rows(
    task: TableTaskSpec, survey: Survey, groups: dict[Part, NDArray[Any]]
) -> dict[Part, Chosen]:
    """Neither the job's seed nor another part's rows have a say in those of a part."""
    chosen = {}
    for part, own in groups.items():
        rows = generator(0, f"rows for {part}").permutation(survey.rows_of(own))
        if task.order:
            order = as_numbers(survey.table.columns[task.order])[rows, 0]
            rows = rows[np.argsort(order, stable=True)]
        rows = rows[np.argsort(survey.groups.codes[rows], stable=True)]
        starts, sizes = np.searchsorted(survey.groups.codes[rows], own), survey.sizes[own]
        if len(survey.rows) > MOST_ROWS:
            most = _MOST_ROWS_OF_A_PART[part]
            sizes = np.minimum(sizes, max(most // len(own), task.shots + task.queries))
            sizes = sizes[: max(2, np.searchsorted(np.cumsum(sizes), most, "right"))]
        own = own[: len(sizes)]
        firsts = np.repeat(starts[: len(own)] - (np.cumsum(sizes) - sizes), sizes)
        chosen[part] = Chosen(rows[firsts + np.arange(sizes.sum())], own, sizes)
    return chosen


def encoded_rows(encoding: Encoding, table: Table, chosen: Chosen, names: list[str]) -> Rows:
    rows, sizes = table.taken(chosen.rows), chosen.sizes
    own_names = [names[n] for n in chosen.groups]
    return Rows(
        encoding.inputs(rows), encoding.targets(rows), np.cumsum(sizes) - sizes, sizes, own_names
    )


def shares(is_real: NDArray[Any]) -> NDArray[np.float32]:
    """Each row's share of its task's loss."""
    return np.asarray(is_real / is_real.sum(1, keepdims=True), np.float32)


def support_shares(is_real: NDArray[Any]) -> NDArray[np.float32]:
    """As if there were one more row, which fits. So a lone row moves θ half as far as many do."""
    return np.asarray(is_real / (is_real.sum(1, keepdims=True) + 1), np.float32)


def digest_of(parts: dict[Part, Rows]) -> str:
    """It changes if any row, its group or its part does."""
    digest = hashlib.sha256()
    for rows in parts.values():
        for array in (rows.sizes, rows.inputs, rows.targets):
            digest.update(array.data)
    return digest.hexdigest()


def _some(
    rng: np.random.Generator, sizes: NDArray[Any], count: int
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """`count` different places below each size, in a random order, and which are not padding.

    One comes from each of as many equal stretches, so a large group costs no more than a small one.
    """
    real = np.minimum(sizes, count)
    is_real = np.arange(count) < real
    order, within, turn = rng.random((3, *is_real.shape))
    stretch = np.argsort(np.where(is_real, order, 2.0), axis=1) % real
    low, high = stretch * sizes // real, (stretch + 1) * sizes // real
    places = low + (within * (high - low)).astype(np.int64) + (turn[:, :1] * sizes).astype(np.int64)
    return places % sizes, is_real
