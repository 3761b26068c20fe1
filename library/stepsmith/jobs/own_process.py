"""Settings for a process that does nothing but train one job. A library must not impose them."""

from stepsmith.core.cores import items_at_once, usable_cores
from stepsmith.core.runtime import tf
from stepsmith.kinds import recipe_for
from stepsmith.resources.base import Resources
from stepsmith.spec import JobSpec
from stepsmith.spec.models import Conv4Spec, MlpSpec

_SMALL_STEP_BYTES = 160e6
"""Divided by the cores, since with more of them there is more to gain by splitting."""


def own_process(spec: JobSpec, resources: Resources) -> None:
    """Call it before TensorFlow has run anything."""
    if spec.device != "cpu" and tf.config.list_physical_devices("GPU"):
        # The CPU's kernels repeat without being asked.
        tf.config.experimental.enable_op_determinism()
        # In TF32, meta-gradients are off by up to a fifth, and do not repeat even with determinism.
        tf.config.experimental.enable_tensor_float_32_execution(False)
    elif not _gains_by_splitting_operations(spec, resources):
        tf.config.threading.set_intra_op_parallelism_threads(1)


def _gains_by_splitting_operations(spec: JobSpec, resources: Resources) -> bool:
    """Handing parts to other threads can double a small step's time. A busy core gains nothing."""
    if not isinstance(spec.model, Conv4Spec | MlpSpec):
        return True
    cores, (items, size) = usable_cores(), recipe_for(spec.task.kind).step_size(spec, resources)
    is_small = size < _SMALL_STEP_BYTES / items_at_once(cores)
    return not is_small and items_at_once(items) < cores
