"""A spec from the command line: a file or an example, a dataset, and changes to single fields."""

import os
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError, SpecError
from stepsmith.jobs.example_specs import example_file
from stepsmith.jobs.sweep import with_field
from stepsmith.kinds import KINDS
from stepsmith.spec import read_spec
from stepsmith.spec.reading import from_yaml

_DEFAULT_KIND = "few_shot"
_TEXT_FIELDS = (
    "name",
    "init_from",
    "model.id",
    "task.dataset",
    "task.split",
    "task.family",
    "task.target",
    "task.group",
    "task.order",
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def spec_from(
    source: str | None,
    dataset: str | None,
    changes: Sequence[str],
    fields: Mapping[str, Any] | None = None,
    model: str | None = None,
) -> dict[str, Any]:
    """`fields` are set in the spec's `task`."""
    if source is None and dataset is None and not changes:
        raise InputError("give a spec file, an example, or --dataset for the default job")
    spec = {}
    if source is not None:
        is_file = os.path.exists(source) and not os.path.isdir(source)  # a pipe will do
        spec = read_spec(source if is_file else example_file(source))
    if model is not None:
        spec["model"] = {"kind": "keras", "id": model}
    for path, text in map(_split, changes):
        is_text = path in _TEXT_FIELDS and text != "null"
        spec = with_field(spec, path, text if is_text else _value(path, text))
    if (dataset is not None or fields) and isinstance(task := spec.get("task", {}), dict):
        task |= fields or {}
        spec["task"] = task = {"kind": "table" if "target" in task else _DEFAULT_KIND} | task
        if dataset is not None:
            # A kind that is not known is left for the spec's checks to name.
            recipe = KINDS.get(str(task["kind"]), KINDS[_DEFAULT_KIND])
            task |= {"dataset": dataset} if "target" in task else recipe.on_dataset(dataset)
    return spec


def lists_from(options: Sequence[str]) -> dict[str, list[Any]]:
    lists = {path: _value(path, f"[{text}]") for path, text in map(_split, options)}
    if len(lists) < len(options):
        raise InputError("--over names a field twice; give its values as one list")
    return lists


def _split(option: str) -> tuple[str, str]:
    path, sign, text = option.partition("=")
    if not (path and sign):
        raise InputError(f"{option[:200]!r} should be FIELD=VALUE, such as outer.steps=500")
    return path.strip(), text


def _value(path: str, text: str) -> Any:
    try:
        return from_yaml(os.fsencode(text))
    except SpecError as error:
        raise InputError(f"the value of {path} {error.problems[0].message}") from None


def is_dataset(path: Path) -> bool:
    is_archive = path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    return is_archive or path.is_dir() or path.suffix.lower() in _TABLE_SUFFIXES
