"""A spec as it was written: JSON or YAML, within limits, and not yet checked."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from stepsmith.errors import Problem, SpecError
from stepsmith.spec.job import JobSpec

MAX_SPEC_BYTES = 64 * 1024
MAX_NESTING = 16

SpecSource: TypeAlias = JobSpec | Mapping[str, Any] | bytes | str | PathLike[str]


def read_spec(source: SpecSource) -> dict[str, Any]:
    """From a mapping, JSON bytes, or a file: YAML if its name ends in .yaml or .yml, else JSON."""
    if isinstance(source, JobSpec):
        return source.model_dump(mode="json")
    given, parse = source, _from_json
    if isinstance(source, str | PathLike):
        parse = from_yaml if Path(source).suffix.lower() in (".yaml", ".yml") else _from_json
        with Path(source).open("rb") as file:
            given = file.read(MAX_SPEC_BYTES + 1)
    if isinstance(given, bytes):
        if len(given) > MAX_SPEC_BYTES:
            raise _refusal(f"is larger than {MAX_SPEC_BYTES} bytes")
        given = parse(given)
    if not isinstance(given, Mapping):
        raise _refusal("should be an object")
    _check_size(given)
    return dict(given)


def printable_name(name: str) -> str:
    return repr(name[:100])[1:-1]


class _Constructor(SafeConstructor):
    """A spec has no dates, so `name: 2026-01-31` is a name."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def from_yaml(text: bytes) -> Any:
    """YAML 1.2, in which `1e-3` is a number and `no` is a word."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        given = yaml.load(text)
    except RecursionError:
        raise _too_deep() from None
    except MarkedYAMLError as error:
        line = f", in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise _refusal(f"is not valid YAML: {error.problem}{line}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise _refusal(f"is not valid YAML: {str(error).partition(chr(10))[0]}") from None
    _check_size(given)
    return given


def _from_json(text: bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_refuse_repeated_fields)
    except SpecError:
        raise
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise _refusal(f"is not valid JSON: {error}") from None


def _refuse_repeated_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise SpecError(Problem(printable_name(name), "is given twice"))
        fields[name] = value
    return fields


def _check_size(given: Any) -> None:
    """Level by level, as YAML's aliases can make a small file stand for a vast one."""
    level = [given]
    for _ in range(MAX_NESTING):
        groups = [x.values() if isinstance(x, Mapping) else x for x in level if _holds_values(x)]
        if sum(map(len, groups)) > MAX_SPEC_BYTES:
            raise _refusal(f"holds more than {MAX_SPEC_BYTES} values")
        level = [value for group in groups for value in group]
    if any(map(_holds_values, level)):
        raise _too_deep()


def _holds_values(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple)


def _too_deep() -> SpecError:
    return _refusal(f"is nested too deeply; the limit is {MAX_NESTING} levels")


def _refusal(cause: str) -> SpecError:
    return SpecError(Problem("spec", cause))
