"""Writes spec-reference.md from the spec's models. A test fails until it has been run."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import get_args

from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.schema import job_model
from stepsmith.kinds.few_shot.spec import DatasetChoice
from stepsmith.kinds.optimizer.spec import NetworkChoice, OwnModelWorkloads, OwnWorkloads
from stepsmith.spec.fields import choices_of, kind_of, models_in
from stepsmith.spec.tensor_lstm import Design

PAGE = Path(__file__).with_name("spec-reference.md")
HEAD = """# Spec reference

This page lists every field of a [job spec](spec.md). φ is the learned weights, and
[Concepts](concepts.md) explains the other terms.
`python docs/write_spec_reference.py` writes this page.

The defaults of `few_shot` are those for Omniglot, and those of `table` for `stores`;
[some follow the data](spec.md#defaults-that-follow-the-data).
"""
TASKS = [
    {"kind": "few_shot", "dataset": "omniglot"},
    {"kind": "table", "dataset": "stores", "target": "sales", "group": "store"},
    {"kind": "sinusoid"},
    {"kind": "optimizer"},
    {"kind": "optimizer", "family": "mine"},
]
VARIANTS = {OwnWorkloads: ", with a `family`", OwnModelWorkloads: ", with your own `model`"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
BOUNDS |= {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def default_sections(section: str, model) -> list[tuple[str, dict]]:
    """The model as each kind of task fills it in."""
    found, given = [], {section: {"kind": kind_of(model)}} if kind_of(model) else {}
    for task in TASKS:
        with suppress(SpecError):
            spec = parse_spec(given | {"task": task})
            if type(value := getattr(spec, section) if section else spec) is model:
                found.append((task["kind"], value.model_dump(mode="json", exclude_none=False)))
    return found


def as_written(network: dict) -> dict | str:
    given = NetworkChoice(**network).model_dump(exclude_defaults=True)
    return given if len(given) > 1 else given["kind"]


def default_of(name: str, field, filled: list[tuple[str, dict]]) -> str:
    if field.is_required():
        return "required"
    kinds = defaultdict(dict)
    for kind, section in filled:
        value = section[name]
        value = [*map(as_written, value)] if name == "networks" else value
        kinds["its own" if name in ("settings", "design") else f"`{json.dumps(value)}`"][kind] = (
            None
        )
    if len(kinds) <= 1:
        return next(iter(kinds), f"`{json.dumps(field.default)}`" if not filled else "")
    return "; ".join(f"{value} for {' and '.join(each)}" for value, each in kinds.items())


def values_of(field, schema: dict) -> str:
    for annotation in (field.annotation, *get_args(field.annotation)):
        if choices := choices_of(annotation):
            return ", ".join(f"`{json.dumps(each).strip(chr(34))}`" for each in choices)
    found = schema | schema.get("anyOf", [{}])[0]
    bounds = {sign: found[key] for key, sign in reversed(BOUNDS.items()) if key in found}
    return ", ".join(f"{sign} {bounds[sign]:,}" for sign in "≥>≤<" if sign in bounds)


def table(model, filled: list[tuple[str, dict]]) -> str:
    rows = ["| Field | Default | Values | Meaning |", "|---|---|---|---|"]
    schemas = model.model_json_schema()["properties"]
    for name, field in model.model_fields.items():
        is_section = model is job_model() and models_in(field.annotation)
        values = values_of(field, schemas[name])
        if not is_section and not (name == "kind" and kind_of(model)):
            cells = f"`{name}`", default_of(name, field, filled), values, field.description or ""
            rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def reference() -> str:
    parts = [HEAD, table(job_model(), default_sections("", job_model()))]
    for section, field in job_model().model_fields.items():
        for model in models_in(field.annotation):
            kind = f": `{kind_of(model)}`" if kind_of(model) else ""
            own = VARIANTS.get(model, "")
            parts += [f"\n## `{section}`{kind}{own}\n\n{model.__doc__}\n"]
            if not getattr(model, "succeeded_by", None):
                parts += [table(model, default_sections(section, model))]
    parts += [f"\n## `method.design`\n\n{Design.__doc__}\n", table(Design, [])]
    for name, model in {"extra_datasets": DatasetChoice, "networks": NetworkChoice}.items():
        parts += [f"\n## An item of `task.{name}`\n\nA string stands for its first field.\n"]
        parts += [table(model, [])]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
