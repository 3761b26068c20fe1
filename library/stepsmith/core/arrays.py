"""The small array namespace that update rules and normalisation are written against."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

Array: TypeAlias = Any
"""A tensor of whichever framework the namespace wraps."""
Arrays: TypeAlias = Sequence[Array]
Shape: TypeAlias = tuple[int, ...]
NamedArrays: TypeAlias = dict[str, Array]
FLOAT_BYTES = 4

T = TypeVar("T")


class Namespace(Protocol):
    """A subset of `keras.ops`, with NumPy's meanings. Arithmetic and slicing use operators."""

    weights_at_once: float = math.inf
    """How many weights a call on lists of arrays should take."""

    def abs(self, x: Array) -> Array: ...
    def array(self, values: Any, dtype: Any) -> Array: ...
    def clip(self, x: Array, low: float, high: float) -> Array: ...
    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array: ...
    def cond(self, condition: Array, then: Callable[[], T], otherwise: Callable[[], T]) -> T: ...
    def cos(self, x: Array) -> Array: ...
    def exp(self, x: Array) -> Array: ...
    def eye(self, rows: int, dtype: Any) -> Array: ...
    def log(self, x: Array) -> Array: ...
    def matmul(self, a: Array, b: Array) -> Array: ...
    def maximum(self, a: Array, b: Array) -> Array: ...
    def mean(
        self, x: Array, axis: Sequence[int] | None = None, keepdims: bool = False
    ) -> Array: ...
    def minimum(self, a: Array, b: Array) -> Array: ...
    def ones(self, shape: Shape, dtype: Any) -> Array: ...
    def reshape(self, x: Array, shape: Shape) -> Array: ...
    def rsqrt(self, x: Array) -> Array: ...
    def sigmoid(self, x: Array) -> Array: ...
    def split(self, x: Array, indices: Sequence[int], axis: int) -> Sequence[Array]: ...
    def sqrt(self, x: Array) -> Array: ...
    def stack(self, arrays: Sequence[Array], axis: int) -> Array: ...
    def sum(self, x: Array) -> Array: ...
    def tanh(self, x: Array) -> Array: ...
    def transpose(self, x: Array) -> Array: ...
    def unstack(self, x: Array) -> Sequence[Array]: ...
    def where(self, condition: Array, a: Array, b: Array) -> Array: ...
    def zeros(self, shape: Shape, dtype: Any) -> Array: ...

    def inverse_cholesky(self, x: Array) -> Array:
        """L⁻¹ for each x = L·Lᵀ of a batch; zeros for one that is not positive definite."""

    def stop_gradient(self, x: Array) -> Array:
        """Only meta-training differentiates a rule, so only its namespace need do anything."""
        return x

    @property
    def scalars(self) -> "Namespace":
        """For what depends on the step's number alone, which an eager framework has as a float."""
        return self

    def each(self, function: Callable[..., T], rows: Sequence[Arrays], *shared: Any) -> list[T]:
        """function(self, *row, *shared) for each row of arrays, in which some may be None.

        Rows of the same shapes share a graph's trace, or a GPU's launches.
        """
        return [function(self, *row, *shared) for row in rows]

    # The rest are compounds, which a compiler fuses. An eager framework overrides them to make
    # fewer calls and passes over memory. It may then overwrite the first argument, if told so.

    def is_in(self, x: Array, values: Sequence[int]) -> Array:
        return self.sum(1 - self.minimum(self.abs(x - self.array(values, x.dtype)), 1.0)) > 0

    def square_sum(self, x: Array) -> Array:
        return self.sum(x * x)

    def dot(self, a: Array, b: Array) -> Array:
        """Of two arrays of one shape, over all their entries."""
        return self.sum(a * b)

    def row_energies(self, x: Array) -> Array:
        return self.mean(x * x, [1])

    def minus_product(self, x: Array, a: Array, b: Array, overwrite: bool) -> Array:
        return x - self.matmul(a, b)

    # These take lists of arrays, and a vector with a number for each array.

    def lerp_each(self, starts: Arrays, ends: Arrays, weights: Array, overwrite: bool) -> Arrays:
        each = zip(starts, ends, self.unstack(weights), strict=True)
        return [start + weight * (end - start) for start, end, weight in each]

    def square_sums(self, arrays: Arrays) -> Array:
        return self.stack([self.square_sum(x) for x in arrays], 0)

    # And these always may overwrite.

    def mean_square_each(self, averages: Arrays, arrays: Arrays, rate: float) -> Arrays:
        return [v + rate * (x * x - v) for v, x in zip(averages, arrays, strict=True)]

    def over_root_each(self, arrays: Arrays, squares: Arrays, least_square: float) -> Arrays:
        return [x * self.rsqrt(v + least_square) for x, v in zip(arrays, squares, strict=True)]

    def blend_each(self, arrays: Arrays, kept: Array, others: Arrays, added: Array) -> Arrays:
        each = zip(arrays, self.unstack(kept), others, self.unstack(added), strict=True)
        return [a * x + b * y for x, a, y, b in each]


def parts_of(counts: Sequence[int], most: float) -> Iterator[slice]:
    """Small arrays share their calls. A large one goes alone, so that few temporaries live."""
    first, total = 0, 0
    for index, count in enumerate(counts):
        if total and total + count > most:
            yield slice(first, index)
            first, total = index, 0
        total += count
    yield slice(first, len(counts))
