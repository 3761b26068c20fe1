"""What a table job is refused for at submission."""

import math
from collections.abc import Iterator
from typing import cast

from stepsmith.core.arrays import Shape
from stepsmith.data.models.feeding import facts_on
from stepsmith.data.tables.encoding import places_for
from stepsmith.data.tables.facts import Column, TableFacts
from stepsmith.data.tables.features import most_inputs
from stepsmith.errors import InputError, Problem, SpecError
from stepsmith.formats.weights import Header, TableHeader
from stepsmith.kinds.table.own_model import check_output, own_model
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.kinds.table.survey import Survey
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import blamed_on, named_column
from stepsmith.spec import JobSpec
from stepsmith.spec.models import KerasSpec

MOST_OUTPUTS_FOR_TREES = 8
"""Each number of an array needs trees of its own."""


def table_problems(
    spec: JobSpec, resources: Resources, earlier: Header | None
) -> Iterator[Problem]:
    yield from (problems := list(_setting_problems(spec)))
    try:
        _check_data(spec, resources, earlier, check_model=not problems)
    except SpecError as error:
        yield from error.problems


def check_columns(task: TableTaskSpec, facts: TableFacts) -> Column:
    """Of those that are not features. Returns the target."""
    target = named_column(facts, "task.target", task.target, "number", "text", "array")
    named_column(facts, "task.group", task.group, "number", "text", "date")
    if task.order:
        named_column(facts, "task.order", task.order, "number", "date")
    if len(set(task.needed_columns)) < len(task.needed_columns):
        raise SpecError(Problem("task", "target, group and order should be different columns"))
    if target.distinct < 2:
        raise SpecError(Problem("task.target", "has fewer than two different values"))
    return target


def feature_shapes(task: TableTaskSpec, facts: TableFacts, plain: bool) -> dict[str, Shape]:
    """For the built-in network they are upper bounds, as the training rows decide."""
    columns = [named_column(facts, "task.features", name) for name in task.features]
    return {each.name: each.shape or (most_inputs(each, plain),) for each in columns}


def _setting_problems(spec: JobSpec) -> Iterator[Problem]:
    task = cast(TableTaskSpec, spec.task)
    if isinstance(spec.model, KerasSpec):
        if spec.method.adapt != "all":
            yield Problem("method.adapt", "should be all; freeze layers in the model itself")
    elif spec.network.kind != "mlp":
        yield Problem("model.kind", "should be mlp or keras, as a table has no images")
    elif spec.network.head != "random":
        yield Problem("model.head", "should be random, as all groups share the target")
    elif spec.network.norm not in ("none", "layer"):
        yield Problem("model.norm", "should be none or layer, as a group can have a single row")
    if spec.method.batch_size:
        yield Problem("method.batch_size", "should be null: each step uses all support rows")
    if task.order and task.judged_on == "support":
        yield Problem("task.order", "has no meaning where a fit is judged on its support")


def _check_data(
    spec: JobSpec, resources: Resources, earlier: Header | None, check_model: bool
) -> None:
    task, kept = cast(TableTaskSpec, spec.task), earlier.table if earlier else None
    with blamed_on("task.dataset"):
        facts = resources.table_facts(task.dataset)
    target = check_columns(task, facts)
    shapes = feature_shapes(task, facts, plain=True)
    with blamed_on("task.features"):
        if not shapes:
            raise InputError("no other column can serve as one")
        if len(shapes) < len(task.features) or {task.target, task.group} & shapes.keys():
            raise InputError("should name each column once, and neither the target nor the group")
    if target.type == {"number": "text", "class": "array"}[task.predicts]:
        raise SpecError(Problem("task.predicts", f"does not suit a target of type {target.type}"))
    if math.prod(target.shape) > MOST_OUTPUTS_FOR_TREES and "trees" in spec.baselines:
        cause = f"trees can predict at most {MOST_OUTPUTS_FOR_TREES} numbers for a row"
        raise SpecError(Problem("evaluation.baselines", cause))
    if kept:
        _check_same_columns(kept, facts)
    survey, classes = Survey(task, resources), None
    with blamed_on("task.group"):
        split = survey.split(kept.cuts if kept else None)
    with blamed_on("model.id"):
        own = own_model(spec.model, resources, earlier)
    if kept or not check_model:
        return
    if task.predicts == "class":
        with blamed_on("task.target"):
            classes = len(survey.classes(None if own else split.groups["train"]))
    if own:
        with blamed_on("model"):
            model = facts_on(own, shapes)
            places_for({name: math.prod(x) for name, x in shapes.items()}, model.input_shapes)
            check_output(model, target.name, target.shape, classes)
            if not model.trainable_parameters:
                raise InputError("has no trainable weights")


def _check_same_columns(earlier: TableHeader, facts: TableFacts) -> None:
    for then in (each.column for each in (*earlier.encoding.features, earlier.encoding.target)):
        now = named_column(facts, "task.dataset", then.name, then.type)
        if now.shape != then.shape:
            cause = f"{then.name!r} has the shape {now.shape}, and φ was trained on {then.shape}"
            raise SpecError(Problem("task.dataset", cause))
