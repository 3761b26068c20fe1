"""Find features that give the target away, and so are probably not known when it is predicted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import Part
from stepsmith.data.tables.encoding import Encoding
from stepsmith.formats.wording import some_of
from stepsmith.kinds.table.rows import Rows

_ROWS, _LEAVES = 5000, 128
_SUSPICIOUS_ALONE, _SUSPICIOUS_TOGETHER = 0.9, 0.9999
_ADVICE = (
    "If {} not known when you predict, the scores are too good: leave {} out of task.features."
)


def giveaways(encoding: Encoding, parts: dict[Part, Rows]) -> Iterator[str]:
    """Each is fitted on training groups and scored on validation groups."""
    from sklearn import tree  # It is slow to import.

    target = encoding.target
    if target.column.shape:
        return
    (x, y), (new_x, new_y) = (_sample(parts[part]) for part in ("train", "validation"))
    places = {
        feature.column.name: place
        for feature, place in zip(encoding.features, encoding.places.values(), strict=True)
        if feature.width and not feature.column.shape
    }

    def error(predicted: Any) -> float:
        return float(np.mean(predicted != new_y if target.classes else (predicted - new_y) ** 2))

    def linear(inputs: list[int]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The size of each input's term, and the predictions."""
        a, new_a = (np.c_[each[:, inputs], np.ones(len(each))] for each in (x, new_x))
        weights = np.linalg.lstsq(a, y)[0]
        return (np.abs(weights) * a.std(0))[:-1], new_a @ weights

    usual = error(np.bincount(y).argmax() if target.classes else new_y.mean())
    if not usual:
        return
    make = tree.DecisionTreeClassifier if target.classes else tree.DecisionTreeRegressor
    for name, place in places.items():
        model = make(max_leaf_nodes=_LEAVES, min_samples_leaf=3, random_state=0)
        least = error(model.fit(x[:, place], y).predict(new_x[:, place]))
        if not target.classes:  # A tree cannot follow a new group beyond training's range.
            least = min(least, error(linear([place.start])[1]))
        if (share := 1 - least / usual) >= _SUSPICIOUS_ALONE:
            yield (
                f"The column {name!r} may give the target away: alone, it explains {share:.0%} of "
                f"{target.column.name!r} in new groups. {_ADVICE.format('it is', 'it')}"
            )
    if not target.classes and places:
        sizes, predicted = linear([place.start for place in places.values()])
        terms = [name for name, size in zip(places, sizes, strict=True) if size > 0.01 * usual**0.5]
        if 1 - error(predicted) / usual >= _SUSPICIOUS_TOGETHER and len(terms) > 1:
            yield (
                f"The columns {some_of(terms)} give the target away: {target.column.name!r} is a "
                f"weighted sum of them. {_ADVICE.format('they are', 'them')}"
            )


def _sample(rows: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
    chosen = np.random.default_rng(0).permutation(len(rows.inputs))[:_ROWS]
    return rows.inputs[chosen], rows.targets[chosen].ravel()
