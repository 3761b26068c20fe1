"""From a table's rows to a network's inputs and targets, and back to the target's own units."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from stepsmith.core.arrays import Shape
from stepsmith.data.tables.facts import Column, ColumnFormat, TableFacts
from stepsmith.data.tables.features import Feature, Scaling, as_numbers, fitted_feature, places_in
from stepsmith.data.tables.table import Cells, Table, Texts
from stepsmith.errors import InputError

Predicts = Literal["number", "class"]
MOST_CLASSES = 100


class Target(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    column: ColumnFormat
    classes: list[str] | list[int] | list[float] | None = None
    """Those of the training rows, sorted. None for a regression."""
    scaling: Scaling | None = None

    @property
    def width(self) -> int:
        """The network's outputs."""
        return len(self.classes) if self.classes else math.prod(self.column.shape)

    def encoded(self, cells: Cells) -> NDArray[Any]:
        """Floats of [rows, width]; or each row's class, with −1 for one that training never saw."""
        if self.classes is None:
            y = as_numbers(cells)
            y = self.scaling.scaled(y) if self.scaling else y
            return y.reshape(len(y), self.width).astype(np.float32)
        if isinstance(cells, Texts):
            return places_in(list(map(str, self.classes)), cells).astype(np.int32)
        places = np.searchsorted(self.classes, cells).clip(max=len(self.classes) - 1)
        return np.where(np.array(self.classes)[places] == cells, places, -1).astype(np.int32)

    def decoded(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """From [rows, width]: a number, an array or the likeliest class for each row."""
        if self.classes is not None:
            return np.asarray(np.take(self.classes, outputs.argmax(1)))
        y = outputs.reshape(len(outputs), *self.column.shape or (1,)).astype(np.float64)
        y = self.scaling.unscaled(y) if self.scaling else y
        return y.reshape(len(y), *self.column.shape)


class Encoding(BaseModel):
    """It is fitted on training rows only, and travels in φ."""

    model_config = ConfigDict(frozen=True)

    features: list[Feature]
    target: Target

    @classmethod
    def fitted(
        cls,
        training: Table,
        features: Sequence[Column],
        target: Column,
        classes: list[Any] | None,
        groups: NDArray[Any] | None = None,
        *,
        plain: bool = False,
        raw: Collection[str] = (),
        scale_target: bool = True,
    ) -> "Encoding":
        """Every row must have a target. `groups` has a number for each row.

        With `plain`, a number or a date is exactly one input, so that a user can size a model.
        The features in `raw` keep their own units.
        """
        groups, cells = np.arange(training.rows) if groups is None else groups, training.columns
        fitted = [
            fitted_feature(x, cells[x.name], groups, plain=plain, scale=x.name not in raw)
            for x in features
        ]
        if not any(each.width for each in fitted):
            raise InputError("no feature has a value that two training groups share")
        is_scaled = scale_target and not classes
        scaling = Scaling.of(as_numbers(cells[target.name])) if is_scaled else None
        return cls(
            features=fitted, target=Target(column=target.format, classes=classes, scaling=scaling)
        )

    @property
    def shapes(self) -> dict[str, Shape]:
        return {x.column.name: x.column.shape or (x.width,) for x in self.features}

    @property
    def width(self) -> int:
        return sum(each.width for each in self.features)

    @property
    def places(self) -> dict[str, slice]:
        """Where each column lies in a row of `inputs`."""
        return _places(self._widths)

    def inputs(self, table: Table) -> NDArray[np.float32]:
        """[rows, width]"""
        inputs = np.empty((table.rows, self.width), np.float32)
        for feature, place in zip(self.features, self.places.values(), strict=True):
            inputs[:, place] = feature.encoded(np, feature.raw(table.columns[feature.column.name]))
        return inputs

    def targets(self, table: Table) -> NDArray[Any]:
        return self.target.encoded(table.columns[self.target.column.name])

    def places_for(self, inputs: Mapping[str, Shape]) -> list[slice]:
        return places_for(self._widths, inputs)

    @property
    def _widths(self) -> dict[str, int]:
        return {each.column.name: each.width for each in self.features}


def places_for(widths: Mapping[str, int], inputs: Mapping[str, Shape]) -> list[slice]:
    """What each input of a user's model gets: all of a row, or the column of its own name."""
    whole_row = slice(0, sum(widths.values()))
    places = list(map(_places(widths).get, inputs)) if len(inputs) > 1 else [whole_row]
    for (name, shape), place in zip(inputs.items(), places, strict=True):
        if place is None:
            raise InputError(f"the model's input {name!r} is named after none of the features")
        if math.prod(shape) != place.stop - place.start:
            given = ", ".join(f"{column!r} {width}" for column, width in widths.items())
            raise InputError(
                f"the model's input {name!r} takes {math.prod(shape)} numbers, and would get "
                f"{place.stop - place.start}. The features give: {given}"
            )
    return [place for place in places if place]


def _places(widths: Mapping[str, int]) -> dict[str, slice]:
    pairs = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: slice(end - width, end) for (name, width), end in pairs}


def usable_features(facts: TableFacts, others: Sequence[object]) -> list[str]:
    """The columns beside `others` that vary, and that do not merely name or count the rows."""

    def serves(column: Column) -> bool:
        filled = facts.rows - column.missing
        if column.type == "text" and column.distinct > filled / 2:
            return column.distinct == 1 < facts.rows
        is_row_number = column.is_whole and column.distinct == facts.rows
        return column.distinct + bool(column.missing) > 1 and not is_row_number

    return [each.name for each in facts.columns if each.name not in others and serves(each)]


def usual_prediction(target: Column) -> Predicts:
    """Whole numbers are classes only if there are two, as more may well be counts."""
    return (
        "class" if target.type == "text" or (target.is_whole and target.distinct == 2) else "number"
    )


def is_filled(cells: Cells) -> NDArray[np.bool_]:
    if isinstance(cells, Texts):
        return cells.codes >= 0
    x = as_numbers(cells)
    return np.asarray(~np.isnan(x).any(axis=tuple(range(1, x.ndim))))


def classes_in(cells: Cells) -> list[Any]:
    if isinstance(cells, Texts):
        classes: list[Any] = [cells.values[code] for code in np.unique(cells.codes)]
    else:
        values = np.unique(cells)
        classes = (values.astype(np.int64) if (values == values.round()).all() else values).tolist()
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"has {len(classes):,} classes to train on, and there should be 2 to {MOST_CLASSES}"
        )
    return classes
