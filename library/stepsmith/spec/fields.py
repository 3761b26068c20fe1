"""What the models say of their fields: for suggestions, forms and the reference."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from stepsmith.spec.classic import SETTINGS

Models = list[type[BaseModel]]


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
