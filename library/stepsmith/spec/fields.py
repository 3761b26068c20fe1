"""What the models say of their fields: for suggestions, forms and the reference."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from stepsmith.spec.classic import SETTINGS
from stepsmith.spec.job import JobSpec

Models = list[type[BaseModel]]


class FormField(BaseModel):
    path: str
    value: Any
    """As given, or the default."""
    help: str
    choices: list[Any] | None
    is_text: bool


def models_in(annotation: Any) -> Models:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in get_args(annotation) for model in models_in(part)]


def choices_of(annotation: Any) -> list[Any] | None:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [True, False] if annotation is bool else None


def kind_of(model: type[BaseModel]) -> str | None:
    """Of a model that has just one."""
    field = model.model_fields.get("kind")
    kinds = choices_of(field.annotation) if field else None
    return kinds[0] if kinds and len(kinds) == 1 else None


def suggestion(root: type[BaseModel], location: Sequence[int | str]) -> str | None:
    """For an unknown field, as pydantic locates it: one of a like name, or its right section."""
    models, (*sections, name) = [root], map(str, location)
    for part in sections:
        fields = [model.model_fields[part] for model in models if part in model.model_fields]
        inner = [model for field in fields for model in models_in(field.annotation)]
        of_kind = [model for model in models if kind_of(model) == part]
        models = [*SETTINGS.values()] if part == "settings" else inner or of_kind or models
    known = {field for model in models for field in model.model_fields} - {name}
    homes = [
        f"{section}.{name}"
        for section, field in root.model_fields.items()
        if section not in sections
        and any(name in model.model_fields for model in models_in(field.annotation))
    ]
    alike = get_close_matches(name[:100].lower(), known, n=1, cutoff=0.8 if homes else 0.6)
    return next(iter([*alike, *homes]), None)


def form_fields(spec: JobSpec) -> Iterator[FormField]:
    for name, field in JobSpec.model_fields.items():
        if not (variants := models_in(field.annotation)):
            yield _form_field(spec, name, name)
        elif section := getattr(spec, name):
            fits = [
                x for x in variants if spec.task.kind in getattr(x, "task_kinds", [spec.task.kind])
            ]
            kinds = list(dict.fromkeys(map(kind_of, fits)))
            yield from _section_fields(section, name, kinds)


def _section_fields(section: BaseModel, prefix: str, kinds: list[Any]) -> Iterator[FormField]:
    for name in sorted(type(section).model_fields, key=lambda name: name != "kind"):
        field = _form_field(section, name, f"{prefix}.{name}")
        if name == "kind":
            yield field.model_copy(update={"choices": kinds, "help": section.__doc__ or ""})
        elif name == "settings":
            settings = SETTINGS[dict(section)["optimizer"]](**field.value)
            yield from _section_fields(settings, field.path, [])
        else:
            yield field


def _form_field(section: BaseModel, name: str, path: str) -> FormField:
    field, value = type(section).model_fields[name], section.model_dump(mode="json")[name]
    return FormField(
        path=path,
        value=value,
        help=field.description or "",
        choices=choices_of(field.annotation),
        is_text=isinstance(value, str) or name == "init_from",
    )
