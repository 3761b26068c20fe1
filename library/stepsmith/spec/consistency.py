"""Checks across sections and against the data, so that a job fails at submission or not at all."""

from collections.abc import Iterator

from stepsmith.data.facts import PARTS
from stepsmith.errors import Problem
from stepsmith.resources import Resources
from stepsmith.spec.episodes import episode_problems
from stepsmith.spec.estimators import MAX_DIFFERENTIATED_STEPS, BackpropSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.memory import needed_bytes
from stepsmith.spec.methods import has_same_phi
from stepsmith.spec.named import earlier_weights, facts_of, sources_of
from stepsmith.spec.outer import FROM_THE_LEARNED_START
from stepsmith.spec.tasks import FewShotTaskSpec, SinusoidTaskSpec
from stepsmith.spec.workloads import BuiltInWorkloads, OptimizerTaskSpec


def inconsistencies(spec: JobSpec, resources: Resources) -> Iterator[Problem]:
    task, method = spec.task, spec.method
    problems = []
    if task.kind not in method.task_kinds:
        fits = " or ".join(method.task_kinds)
        cause = f"{method.kind} needs a task of kind {fits}, not {task.kind}"
        problems.append(Problem("method.kind", cause))
    if earlier := earlier_weights(spec.init_from, resources):
        problems += _inheritance_problems(spec, earlier.metadata.spec)
    elif spec.outer.steps == 0:
        cause = "is 0, which only evaluates; name the φ in init_from"
        problems.append(Problem("outer.steps", cause))
    elif "start" in spec.evaluation.baselines:
        problems.append(Problem("evaluation.baselines", "start needs a φ in init_from"))
    if isinstance(task, OptimizerTaskSpec):
        problems += _optimizer_problems(spec, task, resources)
    elif isinstance(task, FewShotTaskSpec):
        problems += [*_learned_start_problems(spec), *_few_shot_problems(spec, task, resources)]
    else:
        problems += [*_learned_start_problems(spec), *_sinusoid_problems(spec, task)]
    yield from problems or _memory_problems(needed_bytes(spec, resources), resources)


def _inheritance_problems(spec: JobSpec, earlier: JobSpec) -> Iterator[Problem]:
    if earlier.task.kind != spec.task.kind:
        yield Problem("init_from", f"is the φ of a {earlier.task.kind} task, not {spec.task.kind}")
        return
    learns_start = not isinstance(spec.task, OptimizerTaskSpec)
    if learns_start and spec.model != earlier.model:
        yield Problem("model", "differs from the model of init_from; leave it out")
    if not has_same_phi(spec.method, earlier.method) and not (learns_start and spec.outer.steps):
        yield Problem("method", "differs from the method of init_from; leave it out")
    if isinstance(spec.task, FewShotTaskSpec) and isinstance(earlier.task, FewShotTaskSpec):
        fixed = ["image_size", "ways"] if spec.network.head == "random" else ["image_size"]
        for field in fixed:
            if getattr(spec.task, field) != (needed := getattr(earlier.task, field)):
                yield Problem(f"task.{field}", f"should be {needed}, which init_from is built for")


def _learned_start_problems(spec: JobSpec) -> Iterator[Problem]:
    if spec.method.inner_steps > MAX_DIFFERENTIATED_STEPS:
        yield Problem("method.inner_steps", f"should be at most {MAX_DIFFERENTIATED_STEPS}")
    if not isinstance(spec.estimator, BackpropSpec):
        yield Problem("estimator.kind", "should be backprop, as a start is too large to evolve")
    elif spec.estimator.truncation is not None:
        yield Problem("estimator.truncation", "applies to optimizer tasks only")
    if spec.evaluation.long_tasks:
        yield Problem("evaluation.long_tasks", "applies to optimizer tasks only")


def _few_shot_problems(
    spec: JobSpec, task: FewShotTaskSpec, resources: Resources
) -> Iterator[Problem]:
    if spec.method.kind == "prototypes" and spec.network.head != "class_means":
        yield Problem("model.head", "should be class_means, which is all that prototypes has")
    if task.flip and any(choice.mirrors for choice in task.choices):
        yield Problem("task.flip", "keeps a mirrored image in its class; set mirrors to false")
    yield from episode_problems(spec, task, sources_of(task, resources))


def _sinusoid_problems(spec: JobSpec, task: SinusoidTaskSpec) -> Iterator[Problem]:
    if spec.network.head == "class_means":
        yield Problem("model.head", "class_means needs the support set of a few_shot task")
    if spec.network.norm == "conditional_layer":
        yield Problem("model.norm", "conditional_layer needs the support set of a few_shot task")
    if spec.network.kind != "mlp":
        yield Problem("model.kind", "should be mlp, as a sinusoid has no images")
    if (spec.method.batch_size or 0) > task.shots:
        yield Problem("method.batch_size", f"is more than the {task.shots} support examples")


def _optimizer_problems(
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


def _memory_problems(needed: int, resources: Resources) -> Iterator[Problem]:
    if needed > resources.memory_bytes:
        yield Problem(
            "spec",
            f"needs about {needed / 2**30:.0f} GiB of memory, and a job may use "
            f"{resources.memory_bytes / 2**30:.3g}; lower the inner steps, meta_batch, image_size, "
            "or the sizes of the batches or the model",
        )
