"""Look up what a spec names, and say what weights and results may call it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.facts import Column, TableFacts
from stepsmith.data.tables.names import no_column
from stepsmith.errors import InputError, Problem, SpecError, WeightsError
from stepsmith.formats.weights import Weights
from stepsmith.resources.base import PRETRAINED, Resources
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import KerasSpec

T = TypeVar("T")

LOCAL_DATASET = "local dataset"
LOCAL_MODEL = "local model"
IN_MEMORY = "<table in memory>"
_SERVICE_ID = re.compile("[0-9a-f]{16}")


def earlier_weights(init_from: str | None, resources: Resources) -> Weights | None:
    return looked_up("init_from", resources.weights, init_from) if init_from else None


def shared_name(dataset: str, place: int) -> str:
    """What weights and results call a spec's dataset. They are shared, and a path is private."""
    is_public = dataset in (*BUILT_IN, *BUILT_IN_TABLES) or _SERVICE_ID.fullmatch(dataset)
    return dataset if is_public else f"{LOCAL_DATASET} {place + 1}"


def is_path(dataset: str) -> bool:
    """Whether this is a path, rather than a data frame's name or what `shared_name` gives."""
    is_stand_in = dataset == IN_MEMORY or re.fullmatch(rf"{LOCAL_DATASET} \d+", dataset)
    return shared_name(dataset, 0) != dataset and not is_stand_in


def shared_weights_name(init_from: str | None) -> str | None:
    is_public = init_from is None or init_from == PRETRAINED or _SERVICE_ID.fullmatch(init_from)
    return init_from if is_public else "local weights"


def with_shared_model(spec: JobSpec) -> JobSpec:
    """As weights may record it: with no path for the user's own model."""
    if not isinstance(spec.model, KerasSpec) or _SERVICE_ID.fullmatch(spec.model.id):
        return spec
    return spec.model_copy(update={"model": KerasSpec(kind="keras", id=LOCAL_MODEL)})


def named_column(table: TableFacts, field: str, name: str | None, *types: str) -> Column:
    """The column that a field of the spec names. It must have one of `types`, if any are given."""
    with blamed_on(field):
        if not (column := table.column(name)):
            raise no_column(str(name), [each.name for each in table.columns])
        if types and column.type not in types:
            raise InputError(f"{name!r} is of type {column.type}, not {' or '.join(types)}")
    return column


def looked_up(field: str, look_up: Callable[[str], T], name: str) -> T:
    with blamed_on(field):
        return look_up(name)


@contextmanager
def blamed_on(field: str) -> Iterator[None]:
    try:
        yield
    except (InputError, WeightsError) as error:
        raise SpecError(Problem(field, str(error))) from None
