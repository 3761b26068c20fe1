"""Whether an optimizer spec fits together, and its datasets can serve it."""

from collections.abc import Iterator

from stepsmith.core.parts import PARTS
from stepsmith.data.images.catalog import STANDARD
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.errors import Problem
from stepsmith.kinds.optimizer.spec import BuiltInWorkloads, OptimizerTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import looked_up
from stepsmith.spec.estimators import MAX_DIFFERENTIATED_STEPS, BackpropSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.outer import FROM_THE_LEARNED_START


def facts_of(task: BuiltInWorkloads, resources: Resources) -> list[DatasetFacts]:
    return [
        looked_up(f"task.datasets.{index}", resources.splits, name)[STANDARD]
        for index, name in enumerate(task.datasets)
    ]


def optimizer_problems(
    spec: JobSpec, task: OptimizerTaskSpec, resources: Resources
) -> Iterator[Problem]:
    method, estimator, longest = spec.method, spec.estimator, task.horizon[1]
    if spec.model is not None:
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
    elif estimator.truncation is None and longest != task.horizon[0]:
        yield Problem("estimator.truncation", "can be null only with a fixed task.horizon")
    if unfit := [name for name in spec.evaluation.baselines if name in FROM_THE_LEARNED_START]:
        yield Problem("evaluation.baselines", f"{unfit[0]} needs a φ that holds a start")
    if isinstance(task, BuiltInWorkloads):
        if task.workloads < len(task.networks):
            yield Problem("task.workloads", f"is fewer than the {len(task.networks)} networks")
        elif unused := set(task.datasets) - set(map(task.dataset_for, range(task.workloads))):
            yield Problem("task.workloads", f"is too few for any to use {min(unused)[:200]!r}")
        for index, network in enumerate(task.networks):
            if network.kind == "embedding" and network.depth:
                yield Problem(f"task.networks.{index}.depth", "does not apply to an embedding")
        for index, facts in enumerate(facts_of(task, resources)):
            if empty := [part for part in PARTS if not facts.splits[part].examples]:
                yield Problem(f"task.datasets.{index}", f"has too few images for a {empty[0]} part")
