"""Help with writing a spec."""

from typing import Any

from fastapi import APIRouter

from stepsmith.example_specs import example_files
from stepsmith.result import Document
from stepsmith.spec import parse_spec, read_spec
from stepsmith.spec.fields import FormField, form_fields
from stepsmith_api.dependencies import SmallBody, TheBackend, json_body
from stepsmith_api.problems import documented
from stepsmith_api.submission import resources_of

router = APIRouter(tags=["specs"])


class Example(Document):
    name: str
    spec: dict[str, Any]


class Examples(Document):
    items: list[Example]


class CheckedSpec(Document):
    spec: dict[str, Any]
    """With every default filled in."""
    fields: list[FormField]


@router.get("/examples")
def list_examples() -> Examples:
    files = example_files()
    return Examples(items=[Example(name=name, spec=read_spec(files[name])) for name in files])


@router.post(
    "/specs/check", responses=documented(400, 410, 413, 422), openapi_extra=json_body("JobSpec")
)
def check_spec(body: SmallBody, backend: TheBackend) -> CheckedSpec:
    """As `POST /jobs` would, without making a job."""
    spec = parse_spec(body, resources_of(backend))
    return CheckedSpec(spec=spec.model_dump(mode="json"), fields=list(form_fields(spec)))
