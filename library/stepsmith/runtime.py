"""TensorFlow, imported with the settings that make it fast. Import `tf` from here only."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from stepsmith.arrays import Array, Namespace
from stepsmith.errors import DeviceUnavailableError

# TensorFlow reads these once, on import. oneDNN is off by default on some processors, where it
# doubles the speed of convolutions.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import tensorflow as tf

__all__ = ["compiled", "device_name", "own_process", "tf", "xp"]

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function, *, xla: bool = False) -> Function:
    return cast(Function, tf.function(function, autograph=False, jit_compile=xla))


def own_process() -> None:
    """Settings for a process that does nothing but train; a library must not impose them."""
    tf.config.experimental.enable_op_determinism()


def device_name(wanted: str) -> str:
    has_gpu = wanted != "cpu" and bool(tf.config.list_logical_devices("GPU"))
    if wanted == "gpu" and not has_gpu:
        raise DeviceUnavailableError(
            'the spec asks for device "gpu", but TensorFlow sees none here; '
            'use "auto", or install the `gpu` extra'
        )
    return "/GPU:0" if has_gpu else "/CPU:0"


class _TensorFlowNamespace:
    """Plain TensorFlow rather than `keras.ops`, whose backend is the user's to choose."""

    abs = staticmethod(tf.abs)
    array = staticmethod(tf.constant)
    clip = staticmethod(tf.clip_by_value)
    concatenate = staticmethod(tf.concat)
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
    sigmoid = staticmethod(tf.sigmoid)
    sqrt = staticmethod(tf.sqrt)
    stack = staticmethod(tf.stack)
    sum = staticmethod(tf.reduce_sum)
    tanh = staticmethod(tf.tanh)
    transpose = staticmethod(tf.transpose)
    unstack = staticmethod(tf.unstack)
    zeros = staticmethod(tf.zeros)

    @staticmethod
    def split(x: Array, indices: Sequence[int], axis: int) -> Sequence[Array]:
        sizes = [b - a for a, b in zip([0, *indices], [*indices, x.shape[axis]], strict=True)]
        return cast(Sequence[Array], tf.split(x, sizes, axis))


xp: Namespace = _TensorFlowNamespace()
