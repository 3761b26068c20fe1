"""How one column becomes inputs of a network.

`encoded` is written against `ops`, which is NumPy for us and `keras.ops` in an exported model.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from stepsmith.core.arrays import Array
from stepsmith.data.tables.facts import Column, ColumnFormat
from stepsmith.data.tables.table import Cells, Texts

MOST_CATEGORIES = 100
_MOST_LEVELS = 32
_FEWEST_ROWS_OF_A_LEVEL = 10
_MARGIN = 3.0
"""Standard deviations beyond training's range, at which a number is cut off."""
_CYCLES = {1.0: 3, 7.0: 3, 365.2425: 6}
"""Days in a day, a week and a year, and the harmonics that each gets."""


class _Feature(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    column: ColumnFormat


class Scaling(BaseModel):
    """For each place on the last axis."""

    mean: list[float]
    deviation: list[float]

    @classmethod
    def of(cls, x: NDArray[Any]) -> "Scaling":
        known = np.ma.masked_invalid(x.reshape(-1, x.shape[-1]), copy=False).astype(np.float64)
        is_constant = (known.max(0) == known.min(0)).filled(True)
        deviation = np.where(is_constant, 1.0, known.std(0).filled(1.0))
        return cls(mean=known.mean(0).filled(0.0).tolist(), deviation=deviation.tolist())

    def scaled(self, x: Array) -> Array:
        return (x - np.array(self.mean)) / np.array(self.deviation)

    def unscaled(self, x: Array) -> Array:
        return x * np.array(self.deviation) + np.array(self.mean)


class Levels(BaseModel):
    """One-hot codes, less their mean. A value that is not among them is all zeros: the average."""

    values: list[float] = []
    shares: list[float] = []

    @classmethod
    def of(cls, x: NDArray[Any], values: NDArray[Any]) -> "Levels":
        return cls(values=values.tolist(), shares=[float(np.mean(x == each)) for each in values])

    def encoded(self, ops: Any, x: Array) -> Array:
        hot = ops.where(ops.equal(x, np.array(self.values)), 1.0, 0.0)
        return hot - ops.sum(hot, axis=1, keepdims=True) * np.array(self.shares)


class Numbers(_Feature):
    """A number, an array of numbers, or a date as days since 1970. An empty cell is the mean."""

    kind: Literal["numbers"] = "numbers"
    scaling: Scaling
    is_scaled: bool
    bounds: tuple[float, float]
    """Of the scaled values. One far outside training's range would throw the inner steps off."""
    marks_empty: bool = False
    levels: Levels = Levels()
    """Whole numbers with few values, such as the hour, are categories as well."""
    periods: list[float] = []
    """Of a date's sines and cosines, in days."""

    @property
    def width(self) -> int:
        extras = self.marks_empty + len(self.levels.values) + 2 * len(self.periods)
        return math.prod(self.column.shape) + extras

    def raw(self, cells: Cells) -> NDArray[Any]:
        return as_numbers(cells)

    def encoded(self, ops: Any, x: Array) -> Array:
        is_empty = ops.isnan(x)
        z = ops.where(is_empty, 0.0, self.scaling.scaled(x))
        z = ops.clip(z, *self.bounds) if self.is_scaled else self.scaling.unscaled(z)
        parts = [ops.reshape(z, (-1, math.prod(self.column.shape)))]
        if self.marks_empty:
            parts.append(ops.where(is_empty, 1.0, 0.0))
        if self.levels.values:
            parts.append(self.levels.encoded(ops, x))
        if self.periods:
            angles = 2 * math.pi * ops.mod(x / np.array(self.periods), 1.0)
            parts += [ops.where(is_empty, 0.0, wave(angles)) for wave in (ops.sin, ops.cos)]
        return ops.concatenate(parts, axis=1)


class Categories(_Feature):
    kind: Literal["categories"] = "categories"
    names: list[str]
    """An empty cell is the category "", if training had any."""
    levels: Levels

    @property
    def width(self) -> int:
        return len(self.names)

    def raw(self, cells: Cells) -> NDArray[Any]:
        assert isinstance(cells, Texts)
        return places_in(self.names, cells)[:, None]

    def encoded(self, ops: Any, x: Array) -> Array:
        return self.levels.encoded(ops, x)


Feature = Annotated[Numbers | Categories, Field(discriminator="kind")]


def most_inputs(column: Column, plain: bool) -> int:
    """A `plain` feature has exactly so many, whichever rows it is fitted on."""
    if column.type == "text":
        return min(column.distinct + bool(column.missing), MOST_CATEGORIES)
    if plain or column.shape:
        return math.prod(column.shape)
    if column.type == "date":
        return 2 + 2 * sum(_CYCLES.values())
    return 2 + column.distinct * (column.is_whole and column.distinct <= _MOST_LEVELS)


def fitted_feature(
    facts: Column, cells: Cells, groups: NDArray[Any], *, plain: bool, scale: bool
) -> Feature:
    column = facts.format
    if isinstance(cells, Texts):
        found = _categories(column, cells, groups)
        return _widened(found, cells, most_inputs(facts, plain), scale) if plain else found
    x = as_numbers(cells)
    scaling, known = Scaling.of(x), x[~np.isnan(x)]
    z, margin = np.nan_to_num(scaling.scaled(x)), 0.0 if column.type == "date" else _MARGIN
    extras: dict[str, Any] = {}
    if not (plain or column.shape):
        extras["marks_empty"] = len(known) < len(x)
        if column.type == "date":
            extras["periods"] = _periods(known)
        elif (known == known.round()).all():
            values, counts = np.unique(known, return_counts=True)
            if 2 < len(values) <= _MOST_LEVELS:
                extras["levels"] = Levels.of(x, values[counts >= _FEWEST_ROWS_OF_A_LEVEL])
    bounds = float(z.min()) - margin, float(z.max()) + margin
    return Numbers(column=column, scaling=scaling, is_scaled=scale, bounds=bounds, **extras)


def as_numbers(cells: Cells) -> NDArray[Any]:
    """With at least two axes, and NaN for an empty cell."""
    assert not isinstance(cells, Texts)
    if cells.dtype.kind == "M":
        cells = (cells - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return cells[:, None] if cells.ndim == 1 else cells


def places_in(names: list[str], cells: Texts) -> NDArray[Any]:
    """Each cell's place among the names, or −1."""
    place = {name: n for n, name in enumerate(names)}
    return np.take([place.get(value, -1) for value in (*cells.values, "")], cells.codes)


def _categories(column: ColumnFormat, cells: Texts, groups: NDArray[Any]) -> Categories:
    """One that only a single group has, such as a store's name, says nothing of a new group."""
    names = [*cells.values, ""]
    codes = cells.codes.astype(np.int64) % len(names)
    pairs = np.unique(groups.astype(np.int64) * len(names) + codes)
    is_shared = np.bincount(pairs % len(names), minlength=len(names)) > 1
    counts = np.bincount(codes, minlength=len(names)) * is_shared
    commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    kept = sorted((n for n in commonest if counts[n]), key=names.__getitem__)
    levels = Levels(values=list(range(len(kept))), shares=(counts[kept] / len(codes)).tolist())
    return Categories(column=column, names=[names[n] for n in kept], levels=levels)


def _widened(feature: Categories, cells: Texts, width: int, scale: bool) -> Categories:
    """A category that training lacks keeps its place among the inputs, and is always 0."""
    shares = dict(zip(feature.names, feature.levels.shares, strict=True))
    names = sorted([*shares, *(x for x in (*cells.values, "") if x not in shares)][:width])
    levels = Levels(
        values=[n if name in shares else -2 for n, name in enumerate(names)],
        shares=[shares.get(name, 0.0) * scale for name in names],
    )
    # φ is passed around, and a category of a single group may be that group's name.
    shown = [name if name in shares else f"[unused {n}]" for n, name in enumerate(names)]
    return Categories(column=feature.column, names=shown, levels=levels)


def _periods(days: NDArray[Any]) -> list[float]:
    """The cycles that the dates cover at least once, and within which they vary."""
    return [
        cycle / harmonic
        for cycle, harmonics in _CYCLES.items()
        if len(days) and np.ptp(days) >= cycle and np.ptp(days % cycle) > 1e-6
        for harmonic in range(1, harmonics + 1)
    ]
