"""From what a user wrote to a checked spec, or to errors that name their fields."""

import json
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from stepsmith.errors import Problem, SpecError
from stepsmith.resources import Resources
from stepsmith.spec.consistency import inconsistencies
from stepsmith.spec.defaults import with_job_defaults
from stepsmith.spec.job import JobSpec

MAX_SPEC_BYTES = 64 * 1024
MAX_NESTING = 16

SpecSource: TypeAlias = JobSpec | Mapping[str, Any] | bytes | str | PathLike[str]

_TAGGED_SECTIONS = ("task", "model", "method", "estimator")
_UNION_TAGS = ("<all>", "<each>", "<built in>", "<own>")


def parse_spec(source: SpecSource, resources: Resources | None = None) -> JobSpec:
    """Fill in a spec's defaults and check it. It can name only what `resources` has."""
    resources, given = resources or Resources(), read_spec(source)
    try:
        spec = JobSpec.model_validate(with_job_defaults(given, resources))
    except ValidationError as error:
        raise SpecError(*field_problems(error)) from None
    if problems := list(inconsistencies(spec, resources)):
        raise SpecError(*problems)
    return spec


def read_spec(source: SpecSource) -> dict[str, Any]:
    """A spec as it was written: in a mapping, in JSON bytes, or in the JSON file at a path."""
    if isinstance(source, JobSpec):
        return source.model_dump(mode="json")
    if isinstance(source, str | PathLike):
        with Path(source).open("rb") as file:
            source = file.read(MAX_SPEC_BYTES + 1)
    given = _from_json(source) if isinstance(source, bytes) else source
    if not isinstance(given, Mapping):
        raise SpecError(Problem("spec", "should be an object"))
    if _is_deeper(given, MAX_NESTING):
        raise _too_deep()
    return dict(given)


def _from_json(text: bytes) -> Any:
    if len(text) > MAX_SPEC_BYTES:
        raise SpecError(Problem("spec", f"is larger than {MAX_SPEC_BYTES} bytes"))
    try:
        return json.loads(text, object_pairs_hook=_refuse_repeated_fields)
    except SpecError:
        raise
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise SpecError(Problem("spec", f"is not valid JSON: {error}")) from None


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, Mapping | list):
        return False
    inner = value.values() if isinstance(value, Mapping) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in inner)


def _too_deep() -> SpecError:
    return SpecError(Problem("spec", f"is nested too deeply; the limit is {MAX_NESTING} levels"))


def _refuse_repeated_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise SpecError(Problem(_printable(name), "is given twice"))
        fields[name] = value
    return fields


def field_problems(error: ValidationError) -> Iterator[Problem]:
    for detail in error.errors():
        if detail["type"] == "default_factory_not_called":  # an echo of another field's error
            continue
        path = [str(part) for part in detail["loc"] if part not in _UNION_TAGS]
        if len(path) > 1 and path[0] in _TAGGED_SECTIONS:
            del path[1]  # pydantic puts the section's `kind` here
        message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
        match detail["type"]:
            case "extra_forbidden":
                message = "is not a known field"
            case "missing":
                message = "is required"
            case "model_type" | "model_attributes_type":
                message = "should be an object"
            case "union_tag_not_found":
                path, message = [*path, "kind"], "is required"
            case "union_tag_invalid":
                path, message = (
                    [*path, "kind"],
                    f"should be one of {detail['ctx']['expected_tags']}",
                )
        yield Problem(_printable(".".join(path)) or "spec", message)


def _printable(name: str) -> str:
    return repr(name[:100])[1:-1]
