"""How a rule runs on Keras's backend."""

from collections.abc import Sequence
from typing import Any

import keras

from stepsmith.core.arrays import Array, NamedArrays, Namespace
from stepsmith.core.rule import Rule, Signal
from stepsmith.frameworks import stacks

_IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
if _IS_TENSORFLOW:
    import tensorflow as tf

    from stepsmith.core import tf_namespace


class _KerasNamespace(Namespace):
    abs = staticmethod(keras.ops.abs)
    array = staticmethod(keras.ops.array)
    clip = staticmethod(keras.ops.clip)
    concatenate = staticmethod(keras.ops.concatenate)
    cond = staticmethod(keras.ops.cond)
    cos = staticmethod(keras.ops.cos)
    exp = staticmethod(keras.ops.exp)
    eye = staticmethod(keras.ops.eye)
    log = staticmethod(keras.ops.log)
    matmul = staticmethod(keras.ops.matmul)
    maximum = staticmethod(keras.ops.maximum)
    mean = staticmethod(keras.ops.mean)
    minimum = staticmethod(keras.ops.minimum)
    ones = staticmethod(keras.ops.ones)
    reshape = staticmethod(keras.ops.reshape)
    rsqrt = staticmethod(keras.ops.rsqrt)
    sigmoid = staticmethod(keras.ops.sigmoid)
    sqrt = staticmethod(keras.ops.sqrt)
    stack = staticmethod(keras.ops.stack)
    sum = staticmethod(keras.ops.sum)
    tanh = staticmethod(keras.ops.tanh)
    transpose = staticmethod(keras.ops.transpose)
    unstack = staticmethod(keras.ops.unstack)
    where = staticmethod(keras.ops.where)
    zeros = staticmethod(keras.ops.zeros)

    def split(self, x: Array, indices: Sequence[int], axis: int) -> Sequence[Array]:
        pieces: Sequence[Array] = keras.ops.split(x, indices, axis)
        return pieces

    def inverse_cholesky(self, x: Array) -> Array:
        """By elimination, as `keras.ops.cholesky` raises where one matrix of a batch is NaN."""
        ops, rank = keras.ops, x.shape[-1]
        work, rows = ops.concatenate([x, 0 * x + ops.eye(rank, dtype=x.dtype)], -1), []
        for n in range(rank):
            rows.append(work[:, n] * ops.rsqrt(work[:, n, n : n + 1]))
            work = work - rows[-1][:, :rank, None] * rows[-1][:, None]
        inverse = ops.stack(rows, 1)[..., rank:]
        return ops.where(ops.all(ops.isfinite(inverse), (1, 2), keepdims=True), inverse, 0.0)


class Update:
    """`stacks.updated` for one rule.

    On TensorFlow it is a function of its own, since `fit` traces its step twice. It also uses
    TensorFlow's own operations, which are traced several times as fast as Keras's forms of them.
    """

    def __init__(self, rule: Rule) -> None:
        xp = tf_namespace.xp if _IS_TENSORFLOW else _KerasNamespace()

        def update(phi: NamedArrays, variables: list[stacks.Pieces], signal: Signal) -> list[Any]:
            return list(stacks.updated(rule, xp, phi, variables, signal))

        self._update = tf.function(update, autograph=False) if _IS_TENSORFLOW else update

    def __call__(self, phi: NamedArrays, variables: list[stacks.Pieces], signal: Signal) -> Any:
        return self._update(phi, variables, signal)


def tensor_of(variable: Any) -> Array:
    """Keras's own conversion hands a variable back as it is on TensorFlow."""
    return (
        tf.convert_to_tensor(variable) if _IS_TENSORFLOW else keras.ops.convert_to_tensor(variable)
    )
