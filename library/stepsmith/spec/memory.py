"""How much memory a job needs. `benchmarks/memory.py` measures real ones."""

import math
from typing import Protocol, runtime_checkable

import joblib

from stepsmith.arrays import Shape
from stepsmith.resources import Resources
from stepsmith.spec.estimators import BackpropSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import frozen_blocks
from stepsmith.spec.named import earlier_weights, facts_of, preprocessing_for, sources_of
from stepsmith.spec.tasks import FewShotTaskSpec, SinusoidTaskSpec
from stepsmith.spec.workloads import BuiltInWorkloads, NetworkChoice

_MOST_TASKS_AT_ONCE = 8
_TENSORFLOW = 2**30
_GRAPHS = 2**27  # compiled, for one workload
_FLOAT = 4


@runtime_checkable
class OnAnotherMachine(Protocol):
    """Resources for a job that runs elsewhere than where its spec is checked."""

    @property
    def cores(self) -> int: ...


def tasks_at_once(cores: int | None = None) -> int:
    """On that many cores, or by default on those of this process."""
    return min(cores or int(joblib.cpu_count()), _MOST_TASKS_AT_ONCE)


def needed_bytes(spec: JobSpec, resources: Resources) -> int:
    """A user's own models are not known here, and count as nothing."""
    task, needed = spec.task, 0
    at_once = tasks_at_once(resources.cores if isinstance(resources, OnAnotherMachine) else None)
    if isinstance(task, FewShotTaskSpec):
        sources = sources_of(task, resources)
        shape = preprocessing_for(task, sources, earlier_weights(spec.init_from, resources)).shape
        needed = sum(each.facts.examples for each in sources) * math.prod(shape)
        needed += _FLOAT * _episode_floats(spec, task, shape, at_once)
    elif isinstance(task, SinusoidTaskSpec):
        needed = _FLOAT * _episode_floats(spec, task, (1,), at_once)
    elif isinstance(task, BuiltInWorkloads):
        needed = _workload_bytes(spec, task, resources, at_once)
    return _TENSORFLOW + needed


def _workload_bytes(
    spec: JobSpec, task: BuiltInWorkloads, resources: Resources, at_once: int
) -> int:
    datasets = facts_of(task, resources)
    loaded = sum(each.examples * math.prod(each.preprocessing.shape) for each in datasets)
    native = max(each.preprocessing.height for each in datasets)
    channels = max(each.preprocessing.channels for each in datasets)
    examples = min(task.examples[1], max(each.examples for each in datasets))

    def floats(network: NetworkChoice) -> tuple[int, int]:
        """Of a workload's examples, and of a run, at the top of every range."""
        width, depth, batch, side = (
            task.range_for(network, field)[1]
            for field in ("width", "depth", "batch_size", "image_size")
        )
        side = min(side, native)
        inputs, places = side * side * channels, side * side // 4
        places = {"convnet": places, "transformer": places, "recurrent": side}.get(network.kind, 1)
        attention = places * width // 4 if network.kind == "transformer" else 0
        example = 2 * inputs + depth * places * (20 * width + attention)
        coordinates = width * (2 * inputs + 12 * depth * width)
        state = 12 + 8 * getattr(spec.method, "layers", 0) * getattr(spec.method, "hidden_size", 0)
        run: int = coordinates * state + batch * example
        if isinstance(spec.estimator, BackpropSpec):
            run *= min(spec.estimator.truncation or task.horizon[1], task.horizon[1])
        return examples * inputs, run + 256 * example

    held, running = map(max, zip(*map(floats, task.networks), strict=True))
    workloads = task.workloads + min(task.workloads, spec.evaluation.tasks)
    return int(loaded + workloads * (_FLOAT * held + _GRAPHS) + at_once * _FLOAT * running)


def _episode_floats(
    spec: JobSpec, task: FewShotTaskSpec | SinusoidTaskSpec, input_shape: Shape, at_once: int
) -> int:
    method, blocks = spec.method, spec.network.blocks(input_shape)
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
    training_at_once = min(spec.outer.meta_batch, at_once) if spec.outer.steps else 0
    return max(training_at_once * training, at_once * testing)
