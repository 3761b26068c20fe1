"""A sweep: one spec, and values to try in some of its fields."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from stepsmith.errors import Problem, SpecError
from stepsmith.jobs.parsing import field_problems, parse_spec
from stepsmith.kinds import recipe_for
from stepsmith.resources.base import Resources
from stepsmith.spec.base import Section
from stepsmith.spec.job import EXAMPLE_JOB, JobSpec, Title
from stepsmith.spec.reading import SpecSource, read_spec

MAX_SWEEP_JOBS = 256

FieldPath = Annotated[str, Field(pattern=r"^[a-z0-9_]{1,40}(\.[a-z0-9_]{1,40}){0,3}$")]

_EXAMPLE: dict[str, Any] = {
    "name": "rates",
    "spec": EXAMPLE_JOB,
    "values": {"outer.learning_rate": [0.003, 0.01], "seed": [0, 1]},
}


class SweepSpec(Section):
    """A job for each combination of the values."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    name: Title = ""
    spec: dict[str, Any]
    """What the jobs have in common."""
    values: dict[FieldPath, Annotated[list[Any], Field(min_length=1)]] = Field(
        min_length=1, max_length=16
    )
    """For fields such as `seed`, `outer.learning_rate` or `method`, the values to try."""


def with_field(spec: Mapping[str, Any], path: str, value: Any) -> dict[str, Any]:
    """A copy of a spec as it was written, with a field such as `outer.steps` set."""
    changed = section = copy.deepcopy(dict(spec))
    *sections, field = path.split(".")
    for name in sections:
        if not isinstance(section := section.setdefault(name, {}), dict):
            raise SpecError(Problem(path, f"cannot be set, as {name} is no object"))
    section[field] = value
    return changed


def with_fields(spec: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    for path in sorted(values):  # a section before its fields
        spec = with_field(spec, path, values[path])
    return spec


def combinations_of(values: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(values, each, strict=True)) for each in product(*values.values()))


def parse_sweep(
    source: SpecSource, resources: Resources
) -> tuple[SweepSpec, list[tuple[dict[str, Any], JobSpec]]]:
    """The sweep, and each combination with its job. One bad combination refuses them all."""
    try:
        sweep = SweepSpec.model_validate(read_spec(source))
    except ValidationError as error:
        raise SpecError(*field_problems(error, SweepSpec)) from None
    try:  # a value that another overrides reaches no job's checks, and is still stored
        json.dumps(dict(sweep), allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise SpecError(
            Problem("spec", "holds broken text, or a number that is not finite")
        ) from None
    if (size := math.prod(map(len, sweep.values.values()))) > MAX_SWEEP_JOBS:
        raise SpecError(Problem("values", f"make {size} jobs; the limit is {MAX_SWEEP_JOBS}"))
    combinations = list(combinations_of(sweep.values))
    specs = [_job(sweep, values, resources) for values in combinations]
    if _changes_the_model_unasked(sweep, specs):
        alike = sweep.model_copy(update={"spec": with_field(sweep.spec, "model.kind", "conv4")})
        specs = [_job(alike, values, resources) for values in combinations]
    if len({spec.model_dump_json() for spec in specs}) < size:
        raise SpecError(Problem("values", "make the same job twice"))
    if len({recipe_for(spec.task.kind).metric(dict(spec.task)) for spec in specs}) > 1:
        raise SpecError(Problem("values", "make jobs with different metrics, which have no order"))
    if not all(spec.outer.steps for spec in specs):
        raise SpecError(Problem("outer.steps", "is 0, but a sweep ranks jobs by their validation"))
    return sweep, list(zip(combinations, specs, strict=True))


def _changes_the_model_unasked(sweep: SweepSpec, specs: list[JobSpec]) -> bool:
    """A value that suits only conv4 chooses it. The ranking would then credit the model to it."""
    is_asked = not {"model", "model.kind", "task", "task.dataset"}.isdisjoint(sweep.values)
    return not is_asked and {getattr(x.model, "kind", None) for x in specs} == {"backbone", "conv4"}


def _job(sweep: SweepSpec, values: dict[str, Any], resources: Resources) -> JobSpec:
    spec = with_fields({"name": sweep.name} | sweep.spec, values)
    try:
        return parse_spec(spec, resources)
    except SpecError as error:
        where = ", ".join(f"{path} = {value!a}" for path, value in values.items())[:300]
        raise SpecError(
            *(Problem(field, f"{message} (with {where})") for field, message in error.problems)
        ) from None
