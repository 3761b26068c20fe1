"""How much memory the workloads of an optimizer job need."""

import math

from stepsmith.core.arrays import FLOAT_BYTES
from stepsmith.core.cores import items_at_once
from stepsmith.kinds.optimizer.checks import facts_of
from stepsmith.kinds.optimizer.own_model.fit import fit_of, most_rows
from stepsmith.kinds.optimizer.spec import (
    CONTEXT,
    ROWS_FOR_STATISTICS,
    SCORED_AT_ONCE,
    VOCABULARY,
    BuiltInWorkloads,
    NetworkChoice,
    OwnModelWorkloads,
)
from stepsmith.resources.base import Resources
from stepsmith.spec.estimators import BackpropSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import KerasSpec

_GRAPHS = 2**27  # compiled, for one workload
_COPIES = 5  # Of the examples and the weights of a user's model, on their way into TensorFlow.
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
        run = _run_floats(spec, coordinates, batch * example, horizon)
        return examples * inputs, run + SCORED_AT_ONCE * example

    held, running = map(max, zip(*map(floats, task.networks), strict=True))
    workloads = task.workloads + min(task.workloads, spec.evaluation.tasks)
    return int(
        loaded + workloads * (FLOAT_BYTES * held + _GRAPHS) + at_once * FLOAT_BYTES * running
    )


def own_model_bytes(spec: JobSpec, task: OwnModelWorkloads, resources: Resources) -> int:
    assert isinstance(spec.model, KerasSpec)
    fit = fit_of(task, spec.model.id, resources)
    facts, row = fit.facts, sum(map(math.prod, fit.facts.input_shapes.values()))
    row += math.prod(facts.output_shape)
    # A table is read as float64, and its rows are sorted. Images are copied while they are split.
    loaded = fit.examples * (3 * row if fit.preprocessing else 8 * (row + 6))
    used = fit.examples if fit.groups else min(fit.examples, sum(most_rows(task).values()))
    backward = 2 * task.batch_size[1] * facts.floats_per_example
    running = _run_floats(spec, facts.trainable_parameters, backward, task.horizon[1])
    scored = ROWS_FOR_STATISTICS if "BatchNormalization" in fit.model.layers else SCORED_AT_ONCE
    running += 2 * facts.parameters + scored * facts.floats_per_example
    floats = _COPIES * (used * row + facts.parameters) + items_at_once(resources.cores) * running
    programs = 2 * task.workloads if task.batch_size[0] < task.batch_size[1] else 2
    return loaded + programs * _GRAPHS + FLOAT_BYTES * floats


def _run_floats(spec: JobSpec, coordinates: int, of_a_batch: int, horizon: int) -> int:
    state = 12 + 8 * getattr(spec.method, "layers", 0) * getattr(spec.method, "hidden_size", 0)
    step: int = coordinates * state + of_a_batch
    if isinstance(spec.estimator, BackpropSpec):
        return step * min(spec.estimator.truncation or horizon, horizon)
    return step
