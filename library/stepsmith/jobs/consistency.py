"""Checks across sections and against the data, so that a job fails at submission or not at all."""

from collections.abc import Iterator

from stepsmith.errors import Problem
from stepsmith.kinds import KINDS, recipe_for
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import earlier_weights
from stepsmith.spec.job import JobSpec

_TENSORFLOW_BYTES = 2**30


def inconsistencies(spec: JobSpec, resources: Resources) -> Iterator[Problem]:
    problems = list(_problems(spec, resources))
    yield from problems or _memory_problems(needed_bytes(spec, resources), resources)


def needed_bytes(spec: JobSpec, resources: Resources) -> int:
    return _TENSORFLOW_BYTES + recipe_for(spec.task.kind).needed_bytes(spec, resources)


def _problems(spec: JobSpec, resources: Resources) -> Iterator[Problem]:
    kind, method = spec.task.kind, spec.method
    if kind not in (fits := [name for name, each in KINDS.items() if each.roles & method.roles]):
        cause = f"{method.kind} needs a task of kind {' or '.join(fits)}, not {kind}"
        yield Problem("method.kind", cause)
    for other, recipe in KINDS.items():
        if other != kind and (unfit := [x for x in spec.baselines if x in recipe.own_baselines]):
            yield Problem("evaluation.baselines", f"{unfit[0]} needs a task of kind {other}")
    earlier = earlier_weights(spec.init_from, resources)
    if earlier and earlier.header.kind != kind:
        yield Problem("init_from", f"is the φ of a {earlier.header.kind} task, not {kind}")
        earlier = None
    elif not earlier and spec.outer.steps == 0:
        yield Problem("outer.steps", "is 0, which only evaluates; name the φ in init_from")
    elif not earlier and "start" in spec.evaluation.baselines:
        yield Problem("evaluation.baselines", "start needs a φ in init_from")
    if method.succeeded_by and not (earlier and earlier.header.method.kind == method.kind):
        cause = f"{method.kind} is retired, and only goes on from a φ of its own in init_from"
        yield Problem("method.kind", f"{cause}; use {method.succeeded_by}")
    yield from recipe_for(kind).problems(spec, resources, earlier)


def _memory_problems(needed: int, resources: Resources) -> Iterator[Problem]:
    if needed > resources.memory_bytes:
        yield Problem(
            "spec",
            f"needs about {needed / 2**30:.0f} GiB of memory, and a job may use "
            f"{resources.memory_bytes / 2**30:.3g}; lower the inner steps, meta_batch, image_size, "
            "or the sizes of the batches or the model",
        )
