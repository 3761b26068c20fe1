"""How much memory a few-shot job needs. `benchmarks/memory.py` holds this against real jobs."""

import math

from stepsmith.arrays import Shape
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import frozen_blocks
from stepsmith.spec.tasks import FewShotTaskSpec

_TENSORFLOW = 2**30
_FLOAT = 4


def few_shot_bytes(spec: JobSpec, task: FewShotTaskSpec, image_shape: Shape, images: int) -> int:
    method, blocks = spec.method, spec.model.blocks(image_shape)
    frozen = frozen_blocks(method.adapt, len(blocks))
    # Floats that one image leaves in each block for the backward pass, and that pass's own.
    kept = [2 * block.places * block.kernel[-1] + 3 * block.outputs for block in blocks]
    ways = max(task.ways, task.train_ways)
    coordinates = ways * blocks[-1].outputs
    coordinates += sum(math.prod(block.kernel) for block in blocks[frozen:])
    inner_step = coordinates * (10 + 8 * getattr(method, "hidden_size", 0))
    if method.second_order:
        inner_step += 2 * task.train_ways * task.shots * sum(kept[frozen:])
    episode = task.train_ways * (task.shots + task.train_queries) * sum(kept)
    training = spec.outer.meta_batch * (episode + method.inner_steps * inner_step)
    testing = task.ways * (task.shots * sum(kept) + task.queries * max(kept))
    floats = max(training if spec.outer.steps else 0, testing)
    return _TENSORFLOW + images * math.prod(image_shape) + _FLOAT * floats
