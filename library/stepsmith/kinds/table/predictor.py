"""A table φ, adapted to the known rows of some groups."""

import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from stepsmith.core.arrays import NamedArrays
from stepsmith.data.tables.encoding import is_filled
from stepsmith.data.tables.facts import ColumnFormat
from stepsmith.data.tables.groups import Groups
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.reading import TableSource, read_table
from stepsmith.data.tables.table import Table
from stepsmith.data.tables.writing import cells_as_text
from stepsmith.errors import DivergedError, InputError
from stepsmith.formats.weights import Weights
from stepsmith.formats.wording import some_of
from stepsmith.kinds.table.programs import Programs
from stepsmith.kinds.table.rows import shares, support_shares

_WORST_FIT = 3.0**2
"""A fit has failed if it is further from its own rows' mean than three standard errors of that."""


class Predictor:
    """What `Learned.adapt` returns for a table φ.

    Attributes:
        groups: The names of the groups that it was adapted to, if the rows named any.
        classes: Those of the target, in the order of `predict_proba`'s columns; or None.
    """

    def __init__(
        self,
        weights: Weights,
        rows: TableSource = None,
        *,
        table_options: Mapping[str, Any] | None = None,
    ) -> None:
        assert weights.header.table is not None
        self._encoding, self._group = weights.header.table.encoding, weights.header.table.group
        self._options = TableOptions.of(table_options)
        self._programs = _programs(weights.to_bytes())
        self.classes: list[Any] | None = self._encoding.target.classes
        self.groups: list[str] = []
        # Each tensor has a row for each group, and a last one for groups with no known rows.
        self._tensors = {name: x[None] for name, x in self._programs.pooled.items()}
        self._averages: dict[int, NDArray[Any]] = {}
        self._fitted = 0
        if not _is_nothing(rows):
            self._fit(self._read(rows, self._encoding.target.column))

    def predict(self, rows: TableSource) -> NDArray[Any]:
        """For each row, the target in its own units, or its likeliest class.

        A row's prediction depends on its group's known rows, and on no other row.

        Args:
            rows: A path, a data frame, or columns by name.
        """
        return self._encoding.target.decoded(self._outputs(rows))

    def predict_proba(self, rows: TableSource) -> NDArray[Any]:
        """The probability of each class, as an array of [rows, classes].

        Args:
            rows: A path, a data frame, or columns by name.
        """
        if self.classes is None:
            raise InputError("this φ predicts a number, not a class; use predict")
        return np.asarray(softmax(self._outputs(rows), axis=1))

    def keras_model(self, group: object = None) -> Any:
        """One group's model in Keras's own layers. It has an input for each feature, by name.

        Args:
            group: Which, if there are several.
        """
        from stepsmith.kinds.table.keras_export import as_keras_model

        if group is None and self._fitted > 1:
            raise InputError(f"a model is for one group; name one of {some_of(self.groups)}")
        if group is not None and str(group) not in self.groups:
            raise InputError(f"there were no known rows of the group {str(group)[:200]!r}")
        if (place := 0 if group is None else self.groups.index(str(group))) in self._averages:
            raise DivergedError("φ could not fit this group's rows")
        tensors = {name: each[place] for name, each in self._tensors.items()}
        return as_keras_model(self._programs.network, tensors, self._encoding)

    def export(self, path: str | PathLike[str], group: object = None) -> None:
        """Save a `.keras` model that loads without stepsmith.

        Args:
            path: The file to write. Its name must end in `.keras`.
            group: Whose model, if there are several groups.
        """
        from stepsmith.adaptation.networks.in_keras import save_model

        save_model(self.keras_model(group), path)

    def _read(self, rows: TableSource, *more: ColumnFormat) -> Table:
        """The group is read as in training, so that `7.0` in one file is `7` in another."""
        formats, name = [*(x.column for x in self._encoding.features), *more], self._group.name
        try:
            return read_table(rows, [*formats, self._group], [name], self._options)
        except InputError:  # A new group's name need not be a number because the others are.
            formats.append(ColumnFormat(name=name, type="text"))
        return read_table(rows, formats, [name], self._options)

    def _fit(self, table: Table) -> None:
        target = self._encoding.target
        table = table.taken(np.flatnonzero(is_filled(table.columns[target.column.name])))
        if not table.rows:
            return
        x, y = self._encoding.inputs(table), self._encoding.targets(table)
        if self.classes and (y < 0).any():
            cells = cells_as_text(table.taken(np.flatnonzero(y < 0)).columns[target.column.name])
            raise InputError(
                f"φ was not trained on the class {some_of(sorted(set(cells)))} of "
                f"{target.column.name!r}; it knows {some_of(self.classes)}"
            )
        codes = self._note_groups(table)
        self._fitted = int(codes.max()) + 1
        self._tensors = {k: np.repeat(v, self._fitted + 1, 0) for k, v in self._tensors.items()}
        for groups, places, is_real in self._batches(codes):
            labels, weights = y[places], shares(is_real)
            tensors, losses = self._programs.adapt(x[places], labels, support_shares(is_real))
            for name, values in tensors.items():
                self._tensors[name][groups] = values
            self._note_failures(groups, np.asarray(losses), labels, weights)
        if self._averages:
            names = (
                f" of {some_of([self.groups[n] for n in self._averages])}" if self.groups else ""
            )
            _warn(
                f"φ could not fit the known rows{names}, which are unlike any that it was trained "
                "on. Their average is predicted instead"
            )

    def _note_groups(self, table: Table) -> NDArray[Any]:
        """Each row's place in `groups`. Rows that name no group at all are of one."""
        cells = table.columns.get(self._group.name)
        if cells is None or not (is_named := is_filled(cells)).any():
            return np.zeros(table.rows, np.int64)
        if not is_named.all():
            empty = (~is_named).sum()
            raise InputError(f"{self._group.name!r} is empty in {empty} of the known rows")
        groups = Groups.of(cells)
        used, codes = np.unique(groups.codes, return_inverse=True)
        self.groups = [groups.names[n] for n in used]
        return codes

    def _note_failures(
        self,
        groups: NDArray[Any],
        losses: NDArray[Any],
        labels: NDArray[Any],
        weights: NDArray[Any],
    ) -> None:
        scaling = self._encoding.target.scaling
        y = np.eye(len(self.classes))[labels] if self.classes else labels
        means = np.einsum("gr,gro->go", weights, y)
        variances = np.einsum("gr,gro->g", weights, (y - means[:, None]) ** 2) / y.shape[2]
        worst = variances + _WORST_FIT / np.count_nonzero(weights, axis=1)
        has_failed = ~np.isfinite(losses) | (bool(scaling) & (losses > worst))
        averages = np.log(means + 1e-6) if self.classes else means
        self._averages |= {int(groups[n]): averages[n] for n in np.flatnonzero(has_failed)}

    def _outputs(self, rows: TableSource) -> NDArray[Any]:
        table = self._read(rows)
        x, codes = self._encoding.inputs(table), self._groups_in(table)
        outputs = np.empty((table.rows, self._encoding.target.width), np.float32)
        for groups, places, is_real in self._batches(codes):
            tensors: NamedArrays = {name: each[groups] for name, each in self._tensors.items()}
            found = np.array(self._programs.predict(tensors, x[places]))
            for n in np.flatnonzero(np.isin(groups, list(self._averages))):
                found[n] = self._averages[groups[n]]
            outputs[places[is_real]] = found[is_real]
        return outputs

    def _groups_in(self, table: Table) -> NDArray[Any]:
        """For each row, the place of its group's tensors."""
        cells = table.columns.get(self._group.name)
        if not self.groups or cells is None:
            if self._fitted > 1 and table.rows:
                raise InputError(
                    f"the known rows are of {self._fitted:,} groups, so these rows need "
                    f"{self._group.name!r} too"
                )
            return np.zeros(table.rows, np.int64)
        groups, known = Groups.of(cells), {name: n for n, name in enumerate(self.groups)}
        of_an_empty_cell = 0 if self._fitted == 1 else self._fitted
        places = np.array([*(known.get(x, self._fitted) for x in groups.names), of_an_empty_cell])
        if len(unknown := np.unique(groups.codes[places[groups.codes] == self._fitted])):
            names = some_of([groups.names[n] if n >= 0 else "" for n in unknown])
            column = self._group.name
            _warn(f"no rows are known of {column} {names}, so the pooled model predicts there")
        return np.asarray(places[groups.codes])

    def _batches(self, codes: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
        """Groups of about one size, their rows as [groups, rows], and which are not padding."""
        rows, sizes = np.argsort(codes, stable=True), np.bincount(codes)
        starts, (present,) = np.cumsum(sizes) - sizes, np.nonzero(sizes)
        magnitudes = np.ceil(np.log2(sizes[present]))
        for magnitude in np.unique(magnitudes):
            alike = present[magnitudes == magnitude]
            within = np.arange(sizes[alike].max())
            at_once = self._programs.groups_at_once(len(within))
            for groups in np.split(alike, range(at_once, len(alike), at_once)):
                own = sizes[groups, None]
                yield groups, rows[starts[groups, None] + within % own], within < own


@lru_cache(maxsize=4)
def _programs(weights: bytes) -> Programs:
    """Tracing takes far longer than adapting, so the predictors of one φ share their graphs."""
    return Programs(Weights.from_bytes(weights))


def _is_nothing(rows: TableSource) -> bool:
    return rows is None or (isinstance(rows, Mapping | list | tuple) and not rows)


def _warn(message: str) -> None:
    warnings.warn(f"stepsmith: {message}", stacklevel=5)
