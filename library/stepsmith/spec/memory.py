"""How much memory a job with a learned start needs. `benchmarks/memory.py` measures real ones."""

import math

import joblib

from stepsmith.arrays import Shape
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import frozen_blocks
from stepsmith.spec.tasks import FewShotTaskSpec, SinusoidTaskSpec

TASKS_AT_ONCE: int = min(joblib.cpu_count(), 8)
_TENSORFLOW = 2**30
_FLOAT = 4


def needed_bytes(
    spec: JobSpec, task: FewShotTaskSpec | SinusoidTaskSpec, input_shape: Shape, images: int
) -> int:
    method, blocks = spec.method, spec.model.blocks(input_shape)
    ways, train_ways, train_queries = 1, 1, task.queries
    if isinstance(task, FewShotTaskSpec):
        ways, train_ways, train_queries = task.ways, task.train_ways, task.train_queries
    frozen = frozen_blocks(method.adapt, len(blocks))
    # Floats that one example leaves in each block for the backward pass, and that pass's own.
    kept = [2 * block.places * block.kernel[-1] + 3 * block.outputs for block in blocks]
    coordinates = max(ways, train_ways) * blocks[-1].outputs
    coordinates += sum(math.prod(block.kernel) for block in blocks[frozen:])
    inner_step = coordinates * (10 + 8 * getattr(method, "hidden_size", 0))
    testing = inner_step + ways * (task.shots * sum(kept) + task.queries * max(kept))
    if method.second_order:
        inner_step += 2 * train_ways * task.shots * sum(kept[frozen:])
    training = (
        train_ways * (task.shots + train_queries) * sum(kept) + method.inner_steps * inner_step
    )
    at_once = min(spec.outer.meta_batch, TASKS_AT_ONCE) if spec.outer.steps else 0
    floats = max(at_once * training, TASKS_AT_ONCE * testing)
    return _TENSORFLOW + images * math.prod(input_shape) + _FLOAT * floats
