"""How much memory the built-in workloads of an optimizer job need."""

import math

from stepsmith.core.arrays import FLOAT_BYTES
from stepsmith.core.cores import items_at_once
from stepsmith.kinds.optimizer.checks import facts_of
from stepsmith.kinds.optimizer.spec import CONTEXT, VOCABULARY, BuiltInWorkloads, NetworkChoice
from stepsmith.resources.base import Resources
from stepsmith.spec.estimators import BackpropSpec
from stepsmith.spec.job import JobSpec

_GRAPHS = 2**27  # compiled, for one workload
_GENERATED_ROW = 128  # The floats for an example of text or of a table, while it is being made.


def workload_bytes(spec: JobSpec, task: BuiltInWorkloads, resources: Resources) -> int:
    datasets, at_once = facts_of(task, resources), items_at_once(resources.cores)
    loaded = sum(each.examples * math.prod(each.preprocessing.shape) for each in datasets)
    native = max(each.preprocessing.height for each in datasets)
    channels = max(each.preprocessing.channels for each in datasets)
    images = max(each.examples for each in datasets)

    def floats(network: NetworkChoice) -> tuple[int, int]:
        """Of a workload's examples, and of a run, at the top of every range."""
        width, depth, batch, side, examples, horizon = (
            task.range_for(network, field)[1]
            for field in ("width", "depth", "batch_size", "image_size", "examples", "horizon")
        )
        side = min(side, native)
        inputs, places = side * side * channels, side * side // 4
        places = {"convnet": places, "transformer": places, "recurrent": side}.get(network.kind, 1)
        vocabulary = 0
        if network.data == "images":
            examples = min(examples, images)
        else:
            inputs = _GENERATED_ROW
        if network.data == "text":
            places, vocabulary = 1 if network.kind == "mlp" else CONTEXT, VOCABULARY[1]
        attention = places * width // 4 if network.kind == "transformer" else 0
        example = 2 * inputs + depth * places * (20 * width + attention) + 4 * places * vocabulary
        coordinates = width * (2 * (inputs + vocabulary) + 12 * depth * width)
        state = 12 + 8 * getattr(spec.method, "layers", 0) * getattr(spec.method, "hidden_size", 0)
        run: int = coordinates * state + batch * example
        if isinstance(spec.estimator, BackpropSpec):
            run *= min(spec.estimator.truncation or horizon, horizon)
        return examples * inputs, run + 256 * example

    held, running = map(max, zip(*map(floats, task.networks), strict=True))
    workloads = task.workloads + min(task.workloads, spec.evaluation.tasks)
    return int(
        loaded + workloads * (FLOAT_BYTES * held + _GRAPHS) + at_once * FLOAT_BYTES * running
    )
