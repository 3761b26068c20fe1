"""The `--tiny` switch, with which every script shows that it still runs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]
JAX_PYTHON = ROOT / ".venv/jax/bin/python"
SMALL_SPEC = str(ROOT / "examples/digits-few-shot.json")
SKIPPED = 77
"""The exit status of a script that lacks its data."""

TINY_JOB = {
    "outer": {"steps": 2, "validation_tasks": 2},
    "evaluation": {"tasks": 4, "baselines": ["no_inner_steps"]},
}
"""Sections that make a few-shot or sinusoid job end in moments."""


class Parser(argparse.ArgumentParser):
    """`--tiny` stands for `tiny_arguments`. The script shrinks its other sizes itself."""

    def __init__(self, description: str, tiny_arguments: Sequence[str] = ()) -> None:
        super().__init__(
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self._tiny_arguments = tiny_arguments
        self.add_argument(
            "--tiny", action="store_true", help="only show that it runs; the figures mean nothing"
        )

    def options(self) -> argparse.Namespace:
        given = sys.argv[1:]
        if "--tiny" in given and len(given) > 1:
            self.error("--tiny takes no other arguments")
        return self.parse_args([*given, *self._tiny_arguments] if "--tiny" in given else given)


def skip_without_omniglot() -> None:
    """A full run downloads it, but a tiny run must need no network."""
    from stepsmith.core import paths
    from stepsmith.data.images.omniglot import ARCHIVES

    for archive in ARCHIVES:
        if not (path := paths.data_dir() / "omniglot" / archive.name).exists():
            print(f"It needs {path}. Set STEPSMITH_DATA_DIR to a folder that holds Omniglot.")
            sys.exit(SKIPPED)
