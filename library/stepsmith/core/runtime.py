"""TensorFlow, imported with the settings that make it fast. Import `tf` from here only."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from stepsmith.errors import DeviceUnavailableError

# TensorFlow reads these once, on import. oneDNN is off by default on some processors, where it
# doubles the speed of convolutions.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# With these, XLA compiles for a CPU in half the time, and its programs run as fast.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_extra_options="
    "xla_cpu_disable_new_fusion_emitters=true,xla_cpu_disable_loop_unrolling=true",
)

import tensorflow as tf
from tensorflow.python.eager.context import FunctionCallOptions, context

from stepsmith.core.leaves import Leaves
from stepsmith.core.tf_namespace import xp

__all__ = [
    "compiled",
    "compiled_step",
    "device_name",
    "devices_like",
    "fastest",
    "has_room_for_xla",
    "is_tracing_for_xla",
    "sharing_graphs",
    "tf",
    "xp",
]

log = logging.getLogger(__name__)

_SPARE_MAPS = 10_000
"""A workload takes about 800, and several may be compiling."""

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function, *, xla: bool = False) -> Function:
    return cast(Function, tf.function(function, autograph=False, jit_compile=xla))


def compiled_step(function: Function) -> Function:
    """As `compiled`, for a function that is called often, from outside any graph or tape.

    `tf.function` takes a millisecond to check a few dozen tensors, which is much of a small step.
    This checks none, so the arrays must have the same nesting, shapes and types at every call.
    """
    graphs: dict[Any, Any] = {}

    def call(*arguments: object) -> object:
        if tf.config.functions_run_eagerly():
            return compiled(function)(*arguments)
        leaves = Leaves(arguments)
        tensors = [x if isinstance(x, tf.Tensor) else tf.constant(x) for x in leaves.arrays]
        if not (graph := graphs.get(leaves.others)):
            flat = tf.function(lambda *x: function(*leaves.with_arrays(x)), autograph=False)
            graph = graphs[leaves.others] = flat.get_concrete_function(*tensors)
        return graph.inference_fn.call_preflattened([*tensors, *graph.captured_inputs])

    return cast(Function, call)


@contextmanager
def sharing_graphs() -> Iterator[None]:
    """For this thread to call graphs that others may be running, without their memory optimiser.

    In a graph that needs over 200 MB, it turns sums into updates of a temporary variable. Those
    come in any order, and two calls at once collide on the variable's name.
    """
    usual = context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(usual.config_proto_serialized)
    rewriting = config.graph_options.rewrite_options
    rewriting.memory_optimization = rewriting.NO_MEM_OPT
    context().function_call_options = FunctionCallOptions(usual.executor_type, config)
    try:
        yield
    finally:
        context().function_call_options = usual


def is_tracing_for_xla() -> bool:
    """Whether XLA will compile the operations that are being traced."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def has_room_for_xla() -> bool:
    """XLA maps memory for each kernel and never frees it, and crashes at Linux's limit of maps."""
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        used = Path("/proc/self/maps").read_bytes().count(b"\n")
    except OSError:
        return True
    if not (has_room := limit - used > _SPARE_MAPS):
        log.warning("Going on without XLA, and so more slowly: vm.max_map_count is nearly used up")
    return has_room


def fastest(function: Function, device: str, has_fixed_shapes: bool = False) -> Function:
    """With XLA on a GPU, unless it refuses an operation. On a CPU the plain graph is faster."""
    plain = compiled_step(function) if has_fixed_shapes else compiled(function)
    if "GPU" not in device:
        return plain
    chosen = compiled(function, xla=True)

    def call(*arguments: object) -> object:
        nonlocal chosen
        try:
            return chosen(*arguments)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            log.info("Going on without XLA: %s", error.message.partition("\n")[0])
            chosen = plain
            return plain(*arguments)

    return cast(Function, call)


def device_name(wanted: str) -> str:
    has_gpu = wanted != "cpu" and bool(tf.config.list_logical_devices("GPU"))
    if wanted == "gpu" and not has_gpu:
        raise DeviceUnavailableError(
            'the spec asks for device "gpu", but TensorFlow sees none here; '
            'use "auto", or install the `gpu` extra'
        )
    return "/GPU:0" if has_gpu else "/CPU:0"


def devices_like(device: str, most: int) -> list[str]:
    """That device, and then this process's others of its type."""
    kind = tf.DeviceSpec.from_string(device).device_type
    count = len(tf.config.list_logical_devices(kind)) if most > 1 else 0
    return list(dict.fromkeys([device, *(f"/{kind}:{n}" for n in range(count))]))[:most]
