"""Checks across sections and against the data, so that a job fails at submission or not at all."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stepsmith.data.catalog import OPTIMIZER_EXAMPLES
from stepsmith.errors import Problem
from stepsmith.resources import Resources
from stepsmith.spec.episodes import episode_problems
from stepsmith.spec.job import JobSpec
from stepsmith.spec.memory import needed_bytes
from stepsmith.spec.methods import has_same_phi
from stepsmith.spec.named import earlier_weights, preprocessing_for, sources_of
from stepsmith.spec.outer import FROM_A_FRESH_NETWORK
from stepsmith.spec.tasks import FewShotTaskSpec, OptimizerTaskSpec, SinusoidTaskSpec

if TYPE_CHECKING:
    from stepsmith.weights import Weights

MAX_DIFFERENTIATED_STEPS = 200
"""The meta-gradient holds every step that it flows through in memory."""


def inconsistencies(spec: JobSpec, resources: Resources) -> Iterator[Problem]:
    task, method = spec.task, spec.method
    if task.kind not in method.task_kinds:
        fits = " or ".join(method.task_kinds)
        yield Problem("method.kind", f"{method.kind} needs a task of kind {fits}, not {task.kind}")
    if min(method.truncation or method.inner_steps, method.inner_steps) > MAX_DIFFERENTIATED_STEPS:
        field = "truncation" if isinstance(task, OptimizerTaskSpec) else "inner_steps"
        yield Problem(f"method.{field}", f"should be at most {MAX_DIFFERENTIATED_STEPS}")
    if method.truncation is not None and not isinstance(task, OptimizerTaskSpec):
        yield Problem("method.truncation", "applies to optimizer tasks only")
    if earlier := earlier_weights(spec.init_from, resources):
        yield from _inheritance_problems(spec, earlier.metadata.spec)
    elif spec.outer.steps == 0:
        yield Problem("outer.steps", "is 0, which only evaluates; name the φ in init_from")
    if isinstance(task, FewShotTaskSpec):
        yield from _few_shot_problems(spec, task, resources, earlier)
        return
    if spec.model.head == "class_means":
        yield Problem("model.head", "class_means needs the support set of a few_shot task")
    if spec.model.norm == "conditional_layer":
        yield Problem("model.norm", "conditional_layer needs the support set of a few_shot task")
    if isinstance(task, SinusoidTaskSpec):
        yield from _sinusoid_problems(spec, task, resources)
    else:
        yield from _optimizer_problems(spec, task)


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
        fixed = ["image_size", "ways"] if spec.model.head == "random" else ["image_size"]
        for field in fixed:
            if getattr(spec.task, field) != (needed := getattr(earlier.task, field)):
                yield Problem(f"task.{field}", f"should be {needed}, which init_from is built for")


def _few_shot_problems(
    spec: JobSpec, task: FewShotTaskSpec, resources: Resources, earlier: "Weights | None"
) -> Iterator[Problem]:
    if spec.method.kind == "prototypes" and spec.model.head != "class_means":
        yield Problem("model.head", "should be class_means, which is all that prototypes has")
    if task.flip and any(choice.mirrors for choice in task.choices):
        yield Problem("task.flip", "keeps a mirrored image in its class; set mirrors to false")
    sources = sources_of(task, resources)
    if problems := list(episode_problems(spec, task, sources)):
        yield from problems
        return
    shape = preprocessing_for(task, sources, earlier).shape
    images = sum(each.facts.examples for each in sources)
    yield from _memory_problems(needed_bytes(spec, task, shape, images), resources)


def _memory_problems(needed: int, resources: Resources) -> Iterator[Problem]:
    if needed > resources.memory_bytes:
        yield Problem(
            "spec",
            f"needs about {needed / 2**30:.0f} GiB of memory, and a job may use "
            f"{resources.memory_bytes / 2**30:.3g}; lower inner_steps, meta_batch, image_size, "
            "the episodes' sizes or the model's",
        )


def _sinusoid_problems(
    spec: JobSpec, task: SinusoidTaskSpec, resources: Resources
) -> Iterator[Problem]:
    if spec.model.kind != "mlp":
        yield Problem("model.kind", "should be mlp, as a sinusoid has no images")
    else:
        yield from _memory_problems(needed_bytes(spec, task, (1,), 0), resources)
    if (spec.method.batch_size or 0) > task.shots:
        yield Problem("method.batch_size", f"is more than the {task.shots} support examples")


def _optimizer_problems(spec: JobSpec, task: OptimizerTaskSpec) -> Iterator[Problem]:
    if spec.method.adapt != "all":
        yield Problem("method.adapt", "should be all, as an optimizer task learns no start")
    if unfit := [name for name in spec.evaluation.baselines if name not in FROM_A_FRESH_NETWORK]:
        yield Problem("evaluation.baselines", f"{unfit[0]} needs a φ that holds a start")
    for index, name in enumerate(task.datasets):
        if name not in OPTIMIZER_EXAMPLES:
            known = ", ".join(OPTIMIZER_EXAMPLES)
            yield Problem(
                f"task.datasets.{index}",
                f"{name[:200]!r} is not a dataset for optimizer tasks; there are {known}",
            )
        elif (spec.method.batch_size or 0) > (examples := OPTIMIZER_EXAMPLES[name]):
            yield Problem("method.batch_size", f"is more than the {examples} examples of {name}")
