"""The defaults, checks and memory estimate that all kinds which learn a start share."""

import math
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import NamedTuple

from stepsmith.core.arrays import FLOAT_BYTES, Shape
from stepsmith.core.cores import items_at_once
from stepsmith.errors import Problem, SpecError
from stepsmith.formats.weights import Header, Weights
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import looked_up
from stepsmith.spec.draft import Draft, clamp, if_valid
from stepsmith.spec.estimators import MAX_DIFFERENTIATED_STEPS, BackpropSpec
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import KerasSpec, ModelSpec, frozen_blocks
from stepsmith.spec.outer import STEP_COUNT
from stepsmith.training.recipe import Recipe, method_problems


class Sizes(NamedTuple):
    """Of a task. A regression has one way."""

    input_shape: Shape
    ways: int
    shots: int
    queries: int
    train_ways: int
    train_queries: int


class AdaptationRecipe(Recipe):
    roles = frozenset({"adapts"})

    def fill_in(self, draft: Draft, resources: Resources, earlier: Header | None) -> None:
        if draft.spec.get("model") is None:
            draft.spec["model"] = {}
        draft.fill("estimator", kind="backprop")
        if earlier and earlier.model:
            draft.inherit("model", earlier.model.model_dump())
            draft.inherit("method", earlier.method.model_dump())

    def problems(
        self, spec: JobSpec, resources: Resources, earlier: Weights | None
    ) -> Iterator[Problem]:
        if earlier and not _is_same_model(spec.model, earlier.header, resources):
            yield Problem("model", "differs from the model of init_from; leave it out")
        # A job that trains may keep the start alone, and learn another rule.
        if not spec.outer.steps:
            yield from method_problems(spec, earlier)
        if spec.method.inner_steps > MAX_DIFFERENTIATED_STEPS:
            yield Problem("method.inner_steps", f"should be at most {MAX_DIFFERENTIATED_STEPS}")
        if not isinstance(spec.estimator, BackpropSpec):
            yield Problem("estimator.kind", "should be backprop, as a start is too large to evolve")
        elif spec.estimator.truncation is not None:
            yield Problem("estimator.truncation", "applies to optimizer tasks only")
        if spec.evaluation.long_tasks:
            yield Problem("evaluation.long_tasks", "applies to optimizer tasks only")


def _is_same_model(model: ModelSpec | None, earlier: Header, resources: Resources) -> bool:
    """An own model's name says nothing of what it is, so it is compared with what φ holds.

    The one that φ names need not exist any more.
    """
    if isinstance(model, KerasSpec) and earlier.table:
        with suppress(SpecError) if model == earlier.model else nullcontext():
            given = looked_up("model.id", resources.model, model.id)
            return given.config == earlier.table.architecture
    return model == earlier.model


def size_evaluation(draft: Draft, **rules: tuple[int, int, int]) -> None:
    """Size the evaluation by the training, so that it takes about a third of the job.

    A rule is the steps for each task, and the fewest and most tasks. A job that only evaluates
    has the most test tasks.
    """
    steps = if_valid(STEP_COUNT, draft.peek("outer", "steps"))
    sizes = {
        name: clamp((steps or 0) // each, low, high) for name, (each, low, high) in rules.items()
    }
    if steps == 0:
        sizes = {"tasks": rules["tasks"][2], "tuning_tasks": 20}
    draft.fill("evaluation", **sizes)


def task_bytes(spec: JobSpec, task: Sizes, cores: int) -> int:
    (training, testing), at_once = bytes_of_one_task(spec, task), items_at_once(cores)
    training_at_once = min(spec.outer.meta_batch, at_once) if spec.outer.steps else 0
    return max(training_at_once * training, at_once * testing)


def bytes_of_one_task(spec: JobSpec, task: Sizes) -> tuple[int, int]:
    """In training, and in a test."""
    method, blocks = spec.method, spec.network.blocks(task.input_shape)
    ways, train_ways, train_queries = task.ways, task.train_ways, task.train_queries
    frozen = frozen_blocks(method.adapt, len(blocks))
    # Floats that one example leaves in each block for the backward pass, and that pass's own.
    kept = [2 * block.places * block.kernel[-1] + 3 * block.outputs for block in blocks]
    if len((first := blocks[0]).kernel) > 2:  # It may keep image patches in place of one output.
        kept[0] += first.places * max(math.prod(first.kernel[:-1]) - first.kernel[-1], 0)
    coordinates = max(ways, train_ways) * blocks[-1].outputs
    coordinates += sum(math.prod(block.kernel) for block in blocks[frozen:])
    inner_step = coordinates * (10 + 8 * getattr(method, "hidden_size", 0))
    testing = inner_step + ways * (task.shots * sum(kept) + task.queries * max(kept))
    if method.second_order:
        inner_step += 2 * train_ways * task.shots * sum(kept[frozen:])
    training = (
        train_ways * (task.shots + train_queries) * sum(kept) + method.inner_steps * inner_step
    )
    return FLOAT_BYTES * training, FLOAT_BYTES * testing
