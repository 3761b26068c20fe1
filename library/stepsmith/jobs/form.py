"""The fields that a form shows for a spec, which need not be valid."""

import copy
from collections.abc import Iterator, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from stepsmith.errors import SpecError, StepsmithError
from stepsmith.jobs.defaults import with_job_defaults
from stepsmith.jobs.parsing import job_problems
from stepsmith.jobs.schema import job_model, stored_spec
from stepsmith.kinds import KINDS
from stepsmith.resources.base import Resources
from stepsmith.spec.classic import SETTINGS
from stepsmith.spec.fields import Models, choices_of, kind_of, models_in
from stepsmith.spec.methods import MethodSpec
from stepsmith.spec.models import BackboneSpec, KerasSpec, NetworkSpec
from stepsmith.training.recipe import Recipe


class FormField(BaseModel):
    path: str
    value: Any
    """As given, or the default."""
    is_known: bool
    """Whether `value` could be worked out, and is the same for all the jobs of a sweep."""
    help: str
    choices: list[Any] | None
    is_text: bool
    is_required: bool = False
    decides: list[str] = []
    """The sections that have other fields, or other defaults, for each choice of this one."""


def form_fields(specs: Sequence[dict[str, Any]], resources: Resources) -> list[FormField]:
    """For one spec as it was written, or for all those of a sweep."""
    described: dict[str, FormField] = {}
    for given in specs:
        for field in _open_fields(given, resources):
            first = described.setdefault(field.path, field)
            if not field.is_known or field.value != first.value:
                first.is_known, first.value = False, None
    return list(described.values())


def _open_fields(given: dict[str, Any], resources: Resources) -> Iterator[FormField]:
    """A field that leaves no choice is shown only if it is given, as it may then be wrong."""
    spec, is_complete = _filled_in(given, resources)
    recipe = _recipe_of(spec)
    fixed = recipe.fixed_fields(spec) if recipe else set()
    for field in _job_fields(spec, is_complete):
        section, _, name = field.path.partition(".")
        if field.path not in fixed or name in _section_of(given, section):
            yield field


def _recipe_of(spec: dict[str, Any]) -> Recipe | None:
    kind = _section_of(spec, "task").get("kind")
    return KINDS.get(kind) if isinstance(kind, str) else None


def _filled_in(given: dict[str, Any], resources: Resources) -> tuple[dict[str, Any], bool]:
    """The spec with its defaults, and whether they are complete.

    Fields that are refused are left out, so that a mistake in one does not hide the others.
    """
    rest = copy.deepcopy(given)
    outline = rest
    while True:
        try:
            outline = with_job_defaults(rest, resources)
            return stored_spec(outline).model_dump(mode="json"), True
        except ValidationError as error:
            refused = [problem.field for problem in job_problems(error)]
        except SpecError as error:
            refused = [problem.field for problem in error.problems]
        except StepsmithError:  # the weights of init_from are the only file that is read
            refused = ["init_from"]
        outline = copy.deepcopy(outline)
        if not sum(_remove(rest, path) for path in refused):
            return outline, False


def _remove(spec: dict[str, Any], path: str) -> bool:
    """A path into a list removes the whole list."""
    name, _, inner = path.partition(".")
    if inner and isinstance(spec.get(name), dict):
        return _remove(spec[name], inner)
    was_there = name in spec
    spec.pop(name, None)
    return was_there


def _job_fields(spec: dict[str, Any], is_complete: bool) -> Iterator[FormField]:
    model, sections, recipe = job_model(), _sections(), _recipe_of(spec)
    # A user's `family` brings its own models.
    may_have_model = (
        recipe and "keras" in recipe.own_models and "family" not in _section_of(spec, "task")
    )
    for name in model.model_fields:
        if name not in sections:
            yield _field(model, name, name, spec, is_complete)
        elif name == "task" or spec.get(name) is not None or (name == "model" and may_have_model):
            section = _section_of(spec, name)
            variants = [x for x in sections[name] if _is_offered(x, recipe, section.get("kind"))]
            yield from _section_fields(name, variants, section, is_complete)


def _is_offered(model: type[BaseModel], recipe: Recipe | None, chosen: Any) -> bool:
    """A retired method is shown only where the spec already has it."""
    if model in (KerasSpec, BackboneSpec):
        return recipe is not None and kind_of(model) in recipe.own_models
    roles = recipe.roles if recipe else frozenset()
    if issubclass(model, NetworkSpec):  # An optimizer's built-in networks are named by its task.
        return "optimizes" not in roles or kind_of(model) == chosen
    if not issubclass(model, MethodSpec):
        return True
    return bool(model.roles & roles) and (not model.succeeded_by or kind_of(model) == chosen)


def _sections() -> dict[str, Models]:
    fields = job_model().model_fields
    return {name: models for name in fields if (models := models_in(fields[name].annotation))}


def _section_of(spec: dict[str, Any], name: str) -> dict[str, Any]:
    section = spec.get(name)
    return section if isinstance(section, dict) else {}


def _section_fields(
    prefix: str, variants: Models, section: dict[str, Any], is_complete: bool
) -> Iterator[FormField]:
    of_kind = [each for each in variants if kind_of(each) in (None, section.get("kind"))]
    # Two variants can share a kind. The fields that are given then tell them apart.
    model = max(of_kind, key=lambda each: len(each.model_fields.keys() & section), default=None)
    if kinds := [kind for kind in dict.fromkeys(map(kind_of, variants)) if kind]:
        yield FormField(
            path=f"{prefix}.kind",
            value=section["kind"] if model else None,
            is_known=model is not None,
            help=(model and model.__doc__) or _choices_explained(variants),
            choices=kinds,
            is_text=True,
            decides=list(_sections()) if prefix == "task" else [prefix],
        )
    if model is None:
        return
    for name in model.model_fields:
        path = f"{prefix}.{name}"
        if name == "settings":
            optimizer = section.get("optimizer", model.model_fields["optimizer"].default)
            settings: Models = [each for key, each in SETTINGS.items() if key == optimizer]
            yield from _section_fields(path, settings, _section_of(section, name), is_complete)
        elif name == "optimizer" and "settings" in model.model_fields:
            field = _field(model, name, path, section, is_complete)
            yield field.model_copy(update={"decides": [f"{prefix}.settings"]})
        elif name != "kind":
            yield _field(model, name, path, section, is_complete)


def _choices_explained(variants: Models) -> str:
    """A section that is left out and has just one kind says what that kind is for."""
    return f"`{kind_of(variants[0])}`: {variants[0].__doc__}" if len(variants) == 1 else ""


def _field(
    model: type[BaseModel], name: str, path: str, section: dict[str, Any], is_complete: bool
) -> FormField:
    field = model.model_fields[name]
    choices = choices_of(field.annotation)
    return FormField(
        path=path,
        value=section[name] if is_complete else None,
        is_known=is_complete,
        help=field.description or "",
        choices=choices,
        is_required=field.is_required(),
        is_text=isinstance(choices[0], str) if choices else _is_text(field.annotation),
    )


def _is_text(annotation: Any) -> bool:
    parts = [part for part in get_args(annotation) if part is not NoneType]
    if get_origin(annotation) is Annotated:
        return _is_text(parts[0])
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_text, parts))
    return annotation is str
