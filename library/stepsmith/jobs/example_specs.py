"""The example specs, by name."""

from difflib import get_close_matches
from pathlib import Path

from stepsmith.errors import InputError

_PACKAGE = Path(__file__).parents[1]


def example_files() -> dict[str, Path]:
    # A wheel carries them inside this package; a checkout has them at its top.
    installed = _PACKAGE / "examples"
    folder = installed if installed.exists() else _PACKAGE.parents[1] / "examples"
    files = [*sorted(folder.glob("*.json")), *sorted(folder.glob("methods/*.json"))]
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


def example_file(name: str) -> Path:
    if name not in (files := example_files()):
        hint = "".join(f"; did you mean {each}?" for each in get_close_matches(name, files, n=1))
        raise InputError(f"{name[:200]!r} is no file and no example{hint}")
    return files[name]
