"""Help with writing a spec."""

from http import HTTPStatus
from itertools import islice
from typing import Any

from fastapi import APIRouter, Response
from pydantic import ValidationError

from stepsmith.errors import SpecError
from stepsmith.formats.result import Document
from stepsmith.jobs.example_specs import example_files
from stepsmith.jobs.form import FormField, form_fields
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.sweep import (
    MAX_SWEEP_JOBS,
    SweepSpec,
    combinations_of,
    parse_sweep,
    with_fields,
)
from stepsmith.kinds import KINDS
from stepsmith.spec import read_spec
from stepsmith_api.dependencies import SmallBody, TheBackend, json_body
from stepsmith_api.problems import MEDIA_TYPE, FieldError, ProblemDocument, documented
from stepsmith_api.submission import resources_of
from stepsmith_shared.errors import MissingFileError

router = APIRouter(tags=["specs"])


class Example(Document):
    name: str
    spec: dict[str, Any]


class Examples(Document):
    items: list[Example]


class Kind(Document):
    name: str
    usage: str
    """Python that shows how to use its φ, once that is loaded as `learned`."""


class Kinds(Document):
    items: list[Kind]


class CheckedSpec(Document):
    spec: dict[str, Any]
    """With every default filled in."""
    fields: list[FormField]


class CheckedSweep(Document):
    jobs: int
    """How many it would make."""
    fields: list[FormField]


class Refusal(ProblemDocument):
    """A form needs its fields most when there is a mistake to mend."""

    fields: list[FormField]


@router.get("/kinds")
def list_kinds() -> Kinds:
    return Kinds(items=[Kind(name=name, usage=recipe.usage) for name, recipe in KINDS.items()])


@router.get("/examples")
def list_examples() -> Examples:
    files = example_files()
    return Examples(items=[Example(name=name, spec=read_spec(files[name])) for name in files])


@router.post(
    "/specs/check",
    response_model=CheckedSpec,
    responses=documented(400, 410, 413, 422),
    openapi_extra=json_body("JobSpec"),
)
def check_spec(body: SmallBody, backend: TheBackend) -> CheckedSpec | Response:
    """As `POST /jobs` would, without making a job. A refusal holds the `fields` too."""
    resources = resources_of(backend)
    fields = form_fields([_readable(body)], resources)
    try:
        spec = parse_spec(body, resources)
    except (SpecError, MissingFileError) as error:
        return _refusal(error, fields)
    return CheckedSpec(spec=spec.model_dump(mode="json"), fields=fields)


@router.post(
    "/specs/check/sweep",
    response_model=CheckedSweep,
    responses=documented(400, 410, 413, 422),
    openapi_extra=json_body("SweepSpec"),
)
def check_sweep(body: SmallBody, backend: TheBackend) -> CheckedSweep | Response:
    """As `POST /sweeps` would, without making a sweep. A refusal holds the `fields` too."""
    resources = resources_of(backend)
    fields = form_fields(_written_jobs(_readable(body)), resources)
    try:
        _, members = parse_sweep(body, resources)
    except (SpecError, MissingFileError) as error:
        return _refusal(error, fields)
    return CheckedSweep(jobs=len(members), fields=fields)


def _readable(body: bytes) -> dict[str, Any]:
    try:
        return read_spec(body)
    except SpecError:
        return {}


def _written_jobs(given: dict[str, Any]) -> list[dict[str, Any]]:
    """The spec of each job of a sweep, unchecked. Of a broken sweep, what its jobs share."""
    shared = given["spec"] if isinstance(given.get("spec"), dict) else {}
    try:
        values = dict(sorted(SweepSpec.model_validate(given).values.items()))
        combinations = islice(combinations_of(values), MAX_SWEEP_JOBS)
        return [with_fields(shared, each) for each in combinations]
    except (ValidationError, SpecError):
        return [shared]


def _refusal(error: SpecError | MissingFileError, fields: list[FormField]) -> Response:
    is_invalid = isinstance(error, SpecError)
    status = HTTPStatus.UNPROCESSABLE_ENTITY if is_invalid else HTTPStatus.GONE
    problems = error.problems if isinstance(error, SpecError) else [("init_from", str(error))]
    document = Refusal(
        title=status.phrase,
        status=status,
        detail=str(error),
        code=error.code,
        errors=[FieldError(field=field, message=message) for field, message in problems],
        fields=fields,
    )
    return Response(document.model_dump_json(), status, media_type=MEDIA_TYPE)
