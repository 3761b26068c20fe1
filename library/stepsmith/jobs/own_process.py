"""Settings for a process that does nothing but train one job. A library must not impose them."""

from stepsmith.core.cores import items_at_once, usable_cores
from stepsmith.core.runtime import tf
from stepsmith.spec import JobSpec


def own_process(spec: JobSpec) -> None:
    """Call it before TensorFlow has run anything."""
    if tf.config.list_physical_devices("GPU"):  # The CPU's kernels repeat without being asked.
        tf.config.experimental.enable_op_determinism()
        # In TF32, meta-gradients are off by up to a fifth, and do not repeat even with determinism.
        tf.config.experimental.enable_tensor_float_32_execution(False)
    elif _has_an_episode_for_each_core(spec):
        # Splitting their operations as well would cost a quarter of the speed.
        tf.config.threading.set_intra_op_parallelism_threads(1)


def _has_an_episode_for_each_core(spec: JobSpec) -> bool:
    is_convolutional, cores = spec.model and spec.model.kind == "conv4", usable_cores()
    return bool(is_convolutional) and min(spec.outer.meta_batch, items_at_once(cores)) == cores
