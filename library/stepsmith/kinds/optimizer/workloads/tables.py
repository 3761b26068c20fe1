"""Generated tables, as they come before anyone has cleaned them.

Numeric columns are correlated, skewed, and each in a unit of its own. Some categories are far more
common than others. The targets are a noisy function of both, which a random network gives.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.kinds.optimizer.workloads.base import Pairs, Problem, drawn, one_of, split

_NUMERIC_COLUMNS = (6, 24)
_CATEGORY_COLUMNS, _CATEGORIES, _CLASSES = (1, 3), (4, 200), (2, 10)
_FACTORS, _TEACHER_UNITS = 4, 16


def table_problem(rng: np.random.Generator, count: int, has_classes: bool) -> Problem:
    """The first columns hold the numbers of the categories."""
    columns = drawn(rng, _NUMERIC_COLUMNS)
    shared = rng.normal(size=(count, _FACTORS)) @ rng.normal(size=(_FACTORS, columns))
    values = _standardised(shared + rng.normal(size=(count, columns)))
    categories = tuple(drawn(rng, _CATEGORIES) for _ in range(drawn(rng, _CATEGORY_COLUMNS)))
    ids = [(size * rng.random(count) ** 3).astype(int) for size in categories]

    hidden = values @ rng.normal(0, columns**-0.5, (columns, _TEACHER_UNITS))
    for size, column in zip(categories, ids, strict=True):
        hidden += rng.normal(0, 0.5, (size, _TEACHER_UNITS))[column]
    outputs = drawn(rng, _CLASSES) if has_classes else 1
    scores = _standardised(np.maximum(hidden, 0) @ rng.normal(size=(_TEACHER_UNITS, outputs)))
    scores += rng.normal(0, rng.uniform(0.1, 0.5), scores.shape)
    if has_classes:
        targets = np.argmax(scores + rng.normal(0, 0.5, outputs), 1).astype(np.int32)
    else:
        targets = one_of(rng, scores, 10 * scores + 30).astype(np.float32)

    inputs = np.column_stack([*ids, *(_as_recorded(rng, column) for column in values.T)])
    return Problem(split(Pairs(inputs.astype(np.float32), targets)), outputs, categories)


def _as_recorded(rng: np.random.Generator, column: NDArray[Any]) -> NDArray[Any]:
    """As a measurement, an amount with a long tail, a count or a flag."""
    unit = 10 ** rng.uniform(-1, 2)
    measurement, amount = unit * (column + rng.uniform(0, 4)), unit * np.exp(column)
    recorded: NDArray[Any] = one_of(
        rng, measurement, measurement, amount, amount, np.floor(2 * np.exp(column)), column > 0.5
    )
    return recorded


def _standardised(columns: NDArray[Any]) -> NDArray[Any]:
    scaled: NDArray[Any] = (columns - columns.mean(0)) / columns.std(0)
    return scaled
