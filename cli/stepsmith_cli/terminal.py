"""Writing to a terminal. Results go to stdout; progress and remarks to stderr."""

import importlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, ProgressColumn
from rich.table import Table

from stepsmith.core.loading import load_tensorflow
from stepsmith.core.progress import time_left
from stepsmith.formats.status import Phase

console = Console(markup=False, highlight=False, emoji=False)
_stderr = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
# Controls, surrogates, and changes of the writing direction.
_STEERING = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A user's text can neither break a line nor steer the terminal."""
    return _STEERING.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


def warn(text: str) -> None:
    _stderr.print(printable(text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing is cut off, and in a pipe nothing is wrapped."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    wide = Console(markup=False, highlight=False, emoji=False, width=10_000)
    (console if console.is_terminal else wide).print(table)


@contextmanager
def counted_progress(unit: str, total: int) -> Iterator[Callable[[int, str, str], None]]:
    """Yields `show(done, stage, detail)`. Off a terminal, a line for each stage and each tenth."""
    with _bar(MofNCompleteColumn()) as progress:
        bar, last = progress.add_task("", total=total), None

        def show(done: int, stage: str, detail: str) -> None:
            nonlocal last
            text = ", ".join(filter(None, [stage, detail]))
            progress.update(bar, completed=done, description=text)
            now = stage, 10 * done // max(total, 1)
            if now != last and not _stderr.is_terminal:
                warn(f"{done}/{total} {unit}: {text}")
            last = now

        yield show


class RunProgress(ExitStack):
    """A bar for each of these in turn: any features, the steps of training, and the evaluation."""

    def __init__(self) -> None:
        super().__init__()
        self._bars: dict[Phase, Callable[[int, str, str], None]] = {}

    def is_at(self, phase: Phase) -> bool:
        return phase in self._bars

    def training(self, step: int, steps: int, stage: str, detail: str) -> None:
        self._bar("training", "steps", steps)(step, stage, detail)

    def share(self, phase: Phase, stage: str, done: float, seconds_left: float | None) -> None:
        self._bar(phase, "percent", 100)(int(100 * done), stage, time_left(seconds_left))

    def _bar(self, phase: Phase, unit: str, total: int) -> Callable[[int, str, str], None]:
        if phase not in self._bars:
            self.close()  # A terminal can redraw only one bar at a time.
            self._bars = {phase: self.enter_context(counted_progress(unit, total))}
        return self._bars[phase]


@contextmanager
def byte_progress(doing: str, afterwards: str = "") -> Iterator[Callable[[int, int], None]]:
    with _bar(DownloadColumn()) as progress:
        bar = progress.add_task("", total=None)

        def show(done: int, total: int) -> None:
            stage = doing if done < total else afterwards
            progress.update(bar, completed=done, total=total, description=stage)

        yield show


def load_tensorflow_quietly() -> None:
    """No setting silences the lines that it writes as it loads. A failure is still raised."""
    stderr = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            load_tensorflow()
            importlib.import_module("stepsmith.core.runtime").tf.config.list_physical_devices()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _bar(amount: ProgressColumn) -> Progress:
    columns = BarColumn(30), amount, "{task.description}"
    return Progress(
        *columns, console=_stderr, disable=not _stderr.is_terminal, redirect_stdout=False
    )
