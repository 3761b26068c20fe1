"""Approximate nearest neighbours, at a cost for each point that does not depend on the data."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stepsmith.data.images.sketches import Floats

_LEAF = 256
_TREES = 4


def nearest(
    points: Floats, count: int, rng: np.random.Generator, kinds: NDArray[np.intp] | None = None
) -> tuple[NDArray[np.intp], Floats]:
    """Both [points, count]: other points, the nearest first, and their distances.

    With `kinds`, only points of other kinds count. Where there are too few, the remaining distances
    are infinite. Each of a few random trees cuts the points into leaves, whose pairs are compared.
    """
    found = np.arange(len(points))[:, None].repeat(count, axis=1)
    distances = np.full(found.shape, np.inf, np.float32)
    for _ in range(_TREES if len(points) > _LEAF else 1):
        for leaf in _leaves(points, np.arange(len(points)), rng):
            centred = points[leaf] - points[leaf].mean(axis=0)
            squares, rows = np.square(centred).sum(axis=1), np.arange(len(leaf))
            apart = squares[:, None] + squares - 2 * centred @ centred.T
            apart[rows, rows] = np.inf
            if kinds is not None:
                apart[kinds[leaf, None] == kinds[leaf]] = np.inf
            for _ in range(count):
                closest = apart.argmin(axis=1)
                other, distance = leaf[closest], apart[rows, closest]
                apart[rows, closest] = np.inf
                farthest = distances[leaf].argmax(axis=1)
                is_new = (found[leaf] != other[:, None]).all(axis=1)
                better = is_new & (distance < distances[leaf, farthest])
                place = leaf[better], farthest[better]
                found[place], distances[place] = other[better], distance[better]
    # The squares above have lost the digits that tell very close points apart.
    exact = np.column_stack([np.linalg.norm(points[each] - points, axis=1) for each in found.T])
    exact[np.isinf(distances)] = np.inf
    order = exact.argsort(axis=1, kind="stable")
    return np.take_along_axis(found, order, axis=1), np.take_along_axis(exact, order, axis=1)


def _leaves(
    points: Floats, members: NDArray[np.intp], rng: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    if len(members) <= _LEAF:
        yield members
        return
    # A line through two of the points follows their differences, however alike they all are.
    one, other = points[rng.choice(members, 2, replace=False)]
    order = members[np.argsort(points[members] @ (one - other), kind="stable")]
    # Full leaves keep the cost in step with the size.
    half = _LEAF * round(len(members) / _LEAF / 2)
    yield from _leaves(points, order[:half], rng)
    yield from _leaves(points, order[half:], rng)
