"""From what a user wrote to a checked spec, or to errors that name their fields."""

from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from stepsmith.errors import Problem, SpecError
from stepsmith.jobs.consistency import inconsistencies
from stepsmith.jobs.defaults import with_job_defaults
from stepsmith.jobs.schema import job_model
from stepsmith.resources.base import Resources
from stepsmith.spec.fields import suggestion
from stepsmith.spec.job import JobSpec
from stepsmith.spec.reading import SpecSource, printable_name, read_spec

_TAGGED_SECTIONS = ("task", "model", "method", "estimator")
_UNION_TAGS = ("<all>", "<each>", "<built in>", "<own>", "<own model>")


def parse_spec(source: SpecSource, resources: Resources | None = None) -> JobSpec:
    """Fill in a spec's defaults and check it. It can name only what `resources` has."""
    resources, given = resources or Resources(), read_spec(source)
    try:
        spec = job_model().model_validate(with_job_defaults(given, resources))
    except ValidationError as error:
        raise SpecError(*job_problems(error)) from None
    if problems := list(inconsistencies(spec, resources)):
        raise SpecError(*problems)
    return spec


def job_problems(error: ValidationError) -> list[Problem]:
    problems = list(field_problems(error, job_model()))
    if any(each.field in ("task", "task.kind") for each in problems):
        # The other sections get their kinds from the task's, so they lack them through no fault.
        echoes = [Problem(f"{name}.kind", "is required") for name in _TAGGED_SECTIONS[1:]]
        return [each for each in problems if each not in echoes]
    return problems


def field_problems(error: ValidationError, root: type[BaseModel]) -> Iterator[Problem]:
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
                if meant := suggestion(root, detail["loc"]):
                    message += f"; did you mean {meant}?"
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
        yield Problem(printable_name(".".join(path)) or "spec", message)
