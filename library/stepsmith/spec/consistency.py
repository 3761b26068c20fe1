"""Checks across sections and against the data, so that a job fails at submission or not at all."""

from collections.abc import Iterator

from stepsmith.data.catalog import BUILT_IN, PARTS, DatasetFacts
from stepsmith.errors import Problem
from stepsmith.spec.job import JobSpec
from stepsmith.spec.tasks import FewShotTaskSpec, OptimizerTaskSpec

MAX_DIFFERENTIATED_STEPS = 200
"""The meta-gradient holds every step that it flows through in memory."""


def inconsistencies(spec: JobSpec) -> Iterator[Problem]:
    task, method = spec.task, spec.method
    if task.kind not in method.task_kinds:
        fits = " or ".join(method.task_kinds)
        yield Problem("method.kind", f"{method.kind} needs a task of kind {fits}, not {task.kind}")
    if min(method.truncation or method.inner_steps, method.inner_steps) > MAX_DIFFERENTIATED_STEPS:
        field = "inner_steps" if isinstance(task, FewShotTaskSpec) else "truncation"
        yield Problem(f"method.{field}", f"should be at most {MAX_DIFFERENTIATED_STEPS}")
    if isinstance(task, FewShotTaskSpec):
        yield from _few_shot_problems(spec, task)
    else:
        yield from _optimizer_problems(spec, task)


def _unknown_dataset(field: str, name: str) -> Problem:
    return Problem(field, f"{name!r} is not a dataset; there are {', '.join(BUILT_IN)}")


def _few_shot_problems(spec: JobSpec, task: FewShotTaskSpec) -> Iterator[Problem]:
    if spec.method.truncation is not None:
        yield Problem("method.truncation", "applies to optimizer tasks only")
    support = task.ways * task.shots
    if (spec.method.batch_size or 0) > support:
        yield Problem("method.batch_size", f"is more than the {support} support examples")
    if task.dataset in BUILT_IN:
        yield from _episode_problems(task, BUILT_IN[task.dataset])
    else:
        yield _unknown_dataset("task.dataset", task.dataset)


def _episode_problems(task: FewShotTaskSpec, facts: DatasetFacts) -> Iterator[Problem]:
    part = min(PARTS, key=facts.classes.__getitem__)
    if task.ways > facts.classes[part]:
        yield Problem(
            "task.ways",
            f"is {task.ways}, but the {part} part of {task.dataset} "
            f"has {facts.classes[part]} classes",
        )
    part = min(PARTS, key=facts.smallest_class.__getitem__)
    available = facts.smallest_class[part]
    if task.shots + task.queries > available:
        yield Problem(
            "task.queries" if task.queries >= available > task.shots else "task.shots",
            f"{task.shots} shots and {task.queries} queries need {task.shots + task.queries} "
            f"examples of each class, but the {part} part of {task.dataset} "
            f"has a class of {available}",
        )


def _optimizer_problems(spec: JobSpec, task: OptimizerTaskSpec) -> Iterator[Problem]:
    if spec.model.norm == "conditional_layer":
        yield Problem("model.norm", "conditional_layer needs the support set of a few_shot task")
    for index, name in enumerate(task.datasets):
        if name not in BUILT_IN:
            yield _unknown_dataset(f"task.datasets.{index}", name)
        elif (spec.method.batch_size or 0) > (examples := BUILT_IN[name].optimizer_examples):
            yield Problem("method.batch_size", f"is more than the {examples} examples of {name}")
