"""Whether an optimizer spec fits together, and its datasets can serve it."""

from collections.abc import Iterator

from stepsmith.core.parts import PARTS
from stepsmith.data.images.catalog import STANDARD
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.errors import Problem, SpecError
from stepsmith.kinds.optimizer.own_model.fit import fit_of
from stepsmith.kinds.optimizer.spec import (
    BuiltInWorkloads,
    NetworkChoice,
    OptimizerTaskSpec,
    OwnModelWorkloads,
)
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import looked_up
from stepsmith.spec.estimators import MAX_DIFFERENTIATED_STEPS, BackpropSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import KerasSpec
from stepsmith.spec.outer import FROM_THE_LEARNED_START

_KINDS_FOR = {"text": ("mlp", "recurrent", "transformer"), "table": ("mlp", "regression")}


def facts_of(task: BuiltInWorkloads, resources: Resources) -> list[DatasetFacts]:
    return [
        looked_up(f"task.datasets.{index}", resources.splits, name)[STANDARD]
        for index, name in enumerate(task.datasets)
    ]


def optimizer_problems(
    spec: JobSpec, task: OptimizerTaskSpec, resources: Resources
) -> Iterator[Problem]:
    method, estimator, (shortest, longest) = spec.method, spec.estimator, task.all_horizons
    if isinstance(task, OwnModelWorkloads):
        yield from _own_model_problems(spec, task, resources)
    elif isinstance(spec.model, KerasSpec):
        yield Problem("model", "does not go with task.family, which brings its own models")
    elif spec.model is not None:
        yield Problem("model", "does not apply to an optimizer task; see task.networks")
    if method.adapt != "all":
        yield Problem("method.adapt", "should be all, as an optimizer task learns no start")
    if method.batch_size is not None:
        yield Problem("method.batch_size", "is task.batch_size for an optimizer task")
    if method.inner_steps != longest:
        yield Problem("method.inner_steps", f"should be {longest}, as task.horizon says, or absent")
    if not isinstance(estimator, BackpropSpec):
        if method.second_order:
            yield Problem("method.second_order", "applies to the estimator backprop only")
    elif estimator.truncation is None and longest > MAX_DIFFERENTIATED_STEPS:
        yield Problem("estimator.truncation", f"should be at most {MAX_DIFFERENTIATED_STEPS}")
    elif estimator.truncation is None and longest != shortest:
        yield Problem("estimator.truncation", "can be null only with a fixed task.horizon")
    if spec.outer.steps and spec.outer.validation_tasks < 2:
        yield Problem("outer.validation_tasks", "should be at least 2, to tell a gain from luck")
    if unfit := [name for name in spec.evaluation.baselines if name in FROM_THE_LEARNED_START]:
        yield Problem("evaluation.baselines", f"{unfit[0]} needs a φ that holds a start")
    if isinstance(task, BuiltInWorkloads):
        yield from _built_in_problems(task, resources)


def _own_model_problems(
    spec: JobSpec, task: OwnModelWorkloads, resources: Resources
) -> Iterator[Problem]:
    if not isinstance(spec.model, KerasSpec):
        yield Problem("model", "should be your Keras model, which φ is to train on task.dataset")
        return
    try:
        fit_of(task, spec.model.id, resources)
    except SpecError as error:
        yield from error.problems


def _built_in_problems(task: BuiltInWorkloads, resources: Resources) -> Iterator[Problem]:
    on_images = [n for n in range(task.workloads) if task.network_for(n).data == "images"]
    if task.workloads < len(task.networks):
        yield Problem("task.workloads", f"is fewer than the {len(task.networks)} networks")
    elif on_images and (unused := set(task.datasets) - set(map(task.dataset_for, on_images))):
        yield Problem("task.workloads", f"is too few for any to use {min(unused)[:200]!r}")
    for index, network in enumerate(task.networks):
        for field, fault in _network_faults(network):
            yield Problem(f"task.networks.{index}.{field}", fault)
    for index, facts in enumerate(facts_of(task, resources)):
        if empty := [part for part in PARTS if not facts.splits[part].examples]:
            yield Problem(f"task.datasets.{index}", f"has too few images for a {empty[0]} part")


def _network_faults(network: NetworkChoice) -> Iterator[tuple[str, str]]:
    if network.kind == "embedding" and network.depth:
        yield "depth", "does not apply to an embedding"
    if network.kind == "embedding" and network.start == "lora":
        yield "start", "cannot be lora for an embedding, which has no kernel to adapt"
    if network.data != "images":
        if network.kind not in (kinds := _KINDS_FOR[network.data]):
            yield "kind", f"should be one of {', '.join(kinds)} where data is {network.data}"
        if network.image_size:
            yield "image_size", f"does not apply where data is {network.data}"
