"""A tensor as a matrix, and that matrix with its singular values brought near 1."""

import math

from stepsmith.core.arrays import Array, Namespace, Shape
from stepsmith.rules.base import safe_sqrt

_A, _B, _C = 3.4445, -4.775, 2.0315  # Jordan et al., 2024
_ITERATIONS = 5


def matrix_shape(shape: Shape) -> tuple[int, int]:
    """A convolution's kernel is [inputs, outputs], and a vector is one row.

    Anything else takes the squarest cut between two axes, which keeps attention's heads together.
    """
    if len(shape) >= 4 and shape[-1] > 1:
        return math.prod(shape[:-1]), shape[-1]
    cuts = [(math.prod(shape[:n]), math.prod(shape[n:])) for n in range(len(shape) + 1)]
    return max(cuts, key=min)


def orthogonalised(xp: Namespace, x: Array, epsilon: float = 0.0) -> Array:
    """About U·Vᵀ, for x = U·S·Vᵀ, by Newton–Schulz steps. An x far below ε stays small."""
    if x.shape[0] > x.shape[1]:
        return xp.transpose(orthogonalised(xp, xp.transpose(x), epsilon))
    rows, columns = x.shape
    x = x * (1 / (safe_sqrt(xp, xp.sum(x * x)) + epsilon))
    identity = xp.eye(rows, dtype=x.dtype)

    def polynomial(gram: Array) -> Array:
        return _A * identity + xp.matmul(gram, _B * identity + _C * gram)

    if columns < 2 * rows:
        for _ in range(_ITERATIONS):
            x = xp.matmul(polynomial(xp.matmul(x, xp.transpose(x))), x)
        return x
    # The same steps on the small Gram matrix, so that the wide one is multiplied only twice.
    gram = xp.matmul(x, xp.transpose(x))
    product = factor = polynomial(gram)
    for _ in range(_ITERATIONS - 1):
        gram = xp.matmul(xp.matmul(factor, gram), factor)
        factor = polynomial(gram)
        product = xp.matmul(factor, product)
    return xp.matmul(product, x)
