"""The array namespace of update rules in TensorFlow. Unlike `runtime`, it changes no setting."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import tensorflow as tf

from stepsmith.core.arrays import Array, Arrays, Namespace, T


class _TensorFlowNamespace(Namespace):
    """Plain TensorFlow rather than `keras.ops`, whose backend is the user's to choose."""

    abs = staticmethod(tf.abs)
    array = staticmethod(tf.constant)
    clip = staticmethod(tf.clip_by_value)
    concatenate = staticmethod(tf.concat)
    cond = staticmethod(tf.cond)
    cos = staticmethod(tf.cos)
    exp = staticmethod(tf.exp)
    eye = staticmethod(tf.eye)
    log = staticmethod(tf.math.log)
    matmul = staticmethod(tf.matmul)
    maximum = staticmethod(tf.maximum)
    mean = staticmethod(tf.reduce_mean)
    minimum = staticmethod(tf.minimum)
    ones = staticmethod(tf.ones)
    reshape = staticmethod(tf.reshape)
    rsqrt = staticmethod(tf.math.rsqrt)
    sigmoid = staticmethod(tf.sigmoid)
    sqrt = staticmethod(tf.sqrt)
    stack = staticmethod(tf.stack)
    stop_gradient = staticmethod(tf.stop_gradient)
    sum = staticmethod(tf.reduce_sum)
    tanh = staticmethod(tf.tanh)
    transpose = staticmethod(tf.transpose)
    unstack = staticmethod(tf.unstack)
    zeros = staticmethod(tf.zeros)

    @staticmethod
    def where(condition: Array, a: Array, b: Array) -> Array:
        """In a graph, `tf.where` would read a plain number in front as float32."""
        return tf.where(condition, a if tf.is_tensor(a) else tf.constant(a, b.dtype), b)

    def each(self, function: Callable[..., T], rows: Sequence[Arrays], *shared: Any) -> list[T]:
        call = partial(function, self) if tf.executing_eagerly() else _traced(function)
        return [call(*row, *shared) for row in rows]

    @staticmethod
    def square_sum(x: Array) -> Array:
        return 2 * tf.nn.l2_loss(x)

    @staticmethod
    def inverse_cholesky(x: Array) -> Array:
        identity = tf.eye(x.shape[-1], batch_shape=x.shape[:-2], dtype=x.dtype)
        inverse = tf.linalg.triangular_solve(tf.linalg.cholesky(x), identity)
        is_sound = tf.reduce_all(tf.math.is_finite(inverse), [-2, -1], keepdims=True)
        return tf.where(is_sound, inverse, 0.0)

    @staticmethod
    def split(x: Array, indices: Sequence[int], axis: int) -> Sequence[Array]:
        sizes = [b - a for a, b in zip([0, *indices], [*indices, x.shape[axis]], strict=True)]
        return cast(Sequence[Array], tf.split(x, sizes, axis))


xp: Namespace = _TensorFlowNamespace()


@cache
def _traced(function: Callable[..., T]) -> Callable[..., T]:
    return cast(Callable[..., T], tf.function(partial(function, xp), autograph=False))
