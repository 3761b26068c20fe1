"""How the model meets the data. It follows from their facts, so it is checked at submission."""

import math
from contextlib import suppress
from typing import NamedTuple

from stepsmith.core.arrays import Shape
from stepsmith.core.parts import HELD_OUT_SHARE, Part
from stepsmith.data.images.catalog import STANDARD
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.models.facts import ModelFacts
from stepsmith.data.models.feeding import facts_on
from stepsmith.data.models.stored import StoredModel
from stepsmith.data.tables.encoding import places_for, usable_features
from stepsmith.data.tables.facts import Column, TableFacts
from stepsmith.data.tables.features import MOST_CATEGORIES, most_inputs
from stepsmith.data.tables.groups import FEWEST_GROUPS
from stepsmith.errors import InputError, Problem, SpecError
from stepsmith.kinds.optimizer.spec import SCORED_EXAMPLES, OwnModelWorkloads
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import blamed_on, named_column
from stepsmith.spec.outer import LONG_HORIZON_FACTOR

FEWEST_EXAMPLES = 30
FEWEST_ROWS_OF_A_GROUP = 4
"""One of so many is held out."""


class Fit(NamedTuple):
    model: StoredModel
    facts: ModelFacts
    examples: int
    classes: int | None
    """None for a regression."""
    groups: int | None = None
    features: tuple[Column, ...] = ()
    preprocessing: Preprocessing | None = None
    """None for a table."""

    @property
    def training_examples(self) -> int:
        """Of an average workload."""
        held_out = 1 / FEWEST_ROWS_OF_A_GROUP if self.groups else 2 * HELD_OUT_SHARE
        return math.ceil((1 - held_out) * self.examples / (self.groups or 1))


def most_rows(task: OwnModelWorkloads) -> dict[Part, int]:
    """That a workload needs. More training rows than its longest run visits change nothing."""
    visited = LONG_HORIZON_FACTOR * task.horizon[1] * task.batch_size[1]
    scored = SCORED_EXAMPLES
    return {"train": max(visited, scored), "validation": scored, "test": scored}


def fit_of(task: OwnModelWorkloads, model_name: str, resources: Resources) -> Fit:
    """Raises a `SpecError` if they do not fit."""
    with blamed_on("model.id"):
        model = resources.model(model_name)
    data = _data_facts(task, resources)
    if isinstance(data, TableFacts):
        fit = _to_table(task, model, data)
    else:
        fit = _to_images(task, model, data)
    if not fit.facts.trainable_parameters:
        raise SpecError(Problem("model", "has no trainable weights"))
    if fit.examples < FEWEST_EXAMPLES:
        cause = f"has {fit.examples} examples, and it takes at least {FEWEST_EXAMPLES}"
        raise SpecError(Problem("task.dataset", cause))
    return fit


def _data_facts(task: OwnModelWorkloads, resources: Resources) -> TableFacts | DatasetFacts:
    def image_facts(name: str) -> DatasetFacts:
        return resources.splits(name)[STANDARD]

    table_facts = resources.table_facts
    wanted, other = (table_facts, image_facts) if task.target else (image_facts, table_facts)
    try:
        return wanted(task.dataset)
    except InputError as error:
        problem = Problem("task.dataset", str(error))
    with suppress(InputError):
        other(task.dataset)
        cause = "does not apply to images" if task.target else "is required for a table"
        problem = Problem("task.target", cause)
    raise SpecError(problem)


def _to_table(task: OwnModelWorkloads, model: StoredModel, table: TableFacts) -> Fit:
    target = named_column(table, "task.target", task.target)
    group = named_column(table, "task.group", task.group) if task.group else None
    examples = table.rows - max(target.missing, group.missing if group else 0)
    if target.distinct < 2:
        raise SpecError(Problem("task.target", "has fewer than two values"))
    if group:
        _check_groups(group, target, examples)
    features = _features(task, model, table)
    shapes = {x.name: x.shape or (most_inputs(x, plain=True),) for x in features}
    with blamed_on("model"):
        facts = facts_on(model, shapes)
        places_for({name: math.prod(x) for name, x in shapes.items()}, facts.input_shapes)
        classes = _classes_in(target, facts)
    return Fit(model, facts, examples, classes, group.distinct if group else None, features)


def _check_groups(group: Column, target: Column, examples: int) -> None:
    with blamed_on("task.group"):
        if group == target or group.type == "array":
            raise InputError("can be neither the target nor an array")
        if group.distinct < FEWEST_GROUPS:
            raise InputError(f"has {group.distinct} groups, and it takes at least {FEWEST_GROUPS}")
        if examples - group.distinct < FEWEST_GROUPS * (FEWEST_ROWS_OF_A_GROUP - 1):
            raise InputError(f"has too few groups of at least {FEWEST_ROWS_OF_A_GROUP} rows")


def _features(task: OwnModelWorkloads, model: StoredModel, table: TableFacts) -> tuple[Column, ...]:
    inputs, others = [each.name for each in model.graph.inputs], [task.target, task.group]
    names = task.features or usable_features(table, others)
    if not task.features and len(inputs) > 1:
        names = [name for name in inputs if table.column(name) and name not in others] or names
    with blamed_on("task.features"):
        if not names:
            raise InputError("there is no column that can serve as one")
        if len(set(names)) < len(names) or task.target in names:
            raise InputError("should name each column once, and not the target")
    return tuple(named_column(table, "task.features", name) for name in names)


def _classes_in(target: Column, facts: ModelFacts) -> int | None:
    """The model's output decides whether a number is to be predicted, or a class."""
    is_discrete = target.type == "text" or target.is_whole
    if is_discrete and facts.can_classify(target.distinct):
        return target.distinct
    is_numeric = target.type != "text"
    has_its_size = math.prod(facts.output_shape) == math.prod(target.shape)
    if is_numeric and has_its_size and facts.output_activation != "softmax":
        return None
    wanted = [f"{target.shape or (1,)} with no softmax for its value"] if is_numeric else []
    if is_discrete and (not is_numeric or target.distinct <= MOST_CATEGORIES):
        wanted.append(_for_classes(target.distinct))
    raise _wrong_output(facts, f"{target.name!r} needs {', or '.join(wanted)}")


def _to_images(task: OwnModelWorkloads, model: StoredModel, images: DatasetFacts) -> Fit:
    for field in ("group", "features"):
        if getattr(task, field):
            raise SpecError(Problem(f"task.{field}", "does not apply to images"))
    native = images.preprocessing.model_copy(update={"invert": False})
    classes = images.classes if images.unseen_classes else images.splits["train"].classes
    with blamed_on("model"):
        facts = model.facts_for(native.shape)
        preprocessing = _preprocessing_for([each.shape for each in facts.inputs], native)
        if not facts.can_classify(classes):
            raise _wrong_output(facts, f"the images need {_for_classes(classes)}")
    return Fit(model, facts, images.examples, classes, preprocessing=preprocessing)


def _preprocessing_for(inputs: list[Shape], native: Preprocessing) -> Preprocessing:
    """Images are resized to the model's input, unless that is flat."""
    match inputs:
        case [(size,)] if size == math.prod(native.shape):
            return native
        case [(height, width)] | [(height, width, 1)]:
            return native.model_copy(update={"height": height, "width": width, "channels": 1})
        case [(height, width, 3)]:
            return native.model_copy(update={"height": height, "width": width, "channels": 3})
    raise InputError(
        f"takes inputs of shape {' and '.join(map(str, inputs))}, but the images need one of "
        f"shape {native.shape}, ({math.prod(native.shape)},), or (height, width, 1 or 3)"
    )


def _for_classes(count: int) -> str:
    return f"({count},){' or (1,)' if count == 2 else ''} for {count} classes"


def _wrong_output(facts: ModelFacts, need: str) -> InputError:
    return InputError(f"has an output of shape {facts.output_shape}, but {need}")
