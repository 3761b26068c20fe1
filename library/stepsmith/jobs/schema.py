"""The model of a whole spec, with a choice of every task kind and every method in the tables."""

from collections.abc import Mapping
from functools import cache, reduce
from operator import or_
from typing import Any

from pydantic import Field, create_model

from stepsmith.kinds import KINDS
from stepsmith.rules import RULES
from stepsmith.spec import JobSpec


def job_model() -> type[JobSpec]:
    return _job_model(tuple(KINDS.values()), tuple(RULES))


def stored_spec(spec: Mapping[str, Any]) -> JobSpec:
    """From the JSON of a spec that was parsed before. Nothing is looked up or filled in."""
    return job_model().model_validate(spec)


@cache
def _job_model(recipes: tuple[Any, ...], methods: tuple[Any, ...]) -> type[JobSpec]:
    tasks = reduce(or_, (recipe.task_model for recipe in recipes))
    sections: dict[str, Any] = {
        "task": (tasks, Field(discriminator="kind", json_schema_extra=_without_discriminator)),
        "method": (reduce(or_, methods), Field({}, discriminator="kind", validate_default=True)),
    }
    return create_model("JobSpec", __base__=JobSpec, __doc__=JobSpec.__doc__, **sections)


def _without_discriminator(schema: dict[str, Any]) -> None:
    """OpenAPI maps each kind to one schema, and a kind can have several."""
    del schema["discriminator"]
