"""A spec from the command line: a file, a dataset, or both."""

import tarfile
import zipfile
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError
from stepsmith.spec import read_spec


def spec_from(spec_file: Path | None, dataset: str | None) -> dict[str, Any]:
    if spec_file is None and dataset is None:
        raise InputError("give a spec file, or --dataset for the default few-shot job")
    spec = read_spec(spec_file) if spec_file else {}
    task = spec.get("task", {})
    if dataset is not None and isinstance(task, dict):
        spec["task"] = {"kind": "few_shot"} | task | {"dataset": dataset}
    return spec


def is_dataset(path: Path) -> bool:
    is_archive = path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    return is_archive or path.is_dir()
