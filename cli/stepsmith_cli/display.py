"""Progress and results on a terminal."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from stepsmith.result import Baseline, Comparison, Interval, Result

console = Console(markup=False, highlight=False, emoji=False)
_stderr = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_FEW_TEST_IMAGES = 1000
_SKIPPED_SHOWN = 20
_VERDICTS = {"better": "φ is better", "worse": "φ is worse", "unclear": "unclear"}


@contextmanager
def training_progress(steps: int) -> Iterator[Callable[[int, float], None]]:
    """Yields `show(step, loss)`: a bar on a terminal, and elsewhere a line for each tenth."""
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar, tenths_shown = progress.add_task("starting", total=steps), 0

        def show(step: int, loss: float) -> None:
            nonlocal tenths_shown
            progress.update(bar, completed=step, description=f"loss {loss:.3f}")
            if 10 * step // steps > tenths_shown:
                tenths_shown = 10 * step // steps
                if not console.is_terminal:
                    console.print(f"step {step}/{steps}  loss {loss:.3f}")
                if step == steps:
                    console.print("Testing φ, and tuning the baselines …")

        yield show


@contextmanager
def upload_progress() -> Iterator[Callable[[int, int], None]]:
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with Progress(*columns, console=_stderr, disable=not _stderr.is_terminal) as progress:
        bar = progress.add_task("packing", total=None)

        def show(sent: int, total: int) -> None:
            doing = "sending" if sent < total else "reading the images"
            progress.update(bar, completed=sent, total=total, description=doing)

        yield show


def printable(text: str) -> str:
    """A user's text can neither break a line nor steer the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def warn(text: str) -> None:
    _stderr.print(printable(text))


def warn_of_skipped(skipped: Sequence[Mapping[str, str]]) -> None:
    for each in skipped[:_SKIPPED_SHOWN]:
        warn(f"Skipped {each['path']}: it {each['reason']}")
    if len(skipped) > _SKIPPED_SHOWN:
        warn(f"Skipped {len(skipped)} files in all")


def print_dataset(dataset: Mapping[str, Any]) -> None:
    """Only the id goes to stdout, for a script to take."""
    warn_of_skipped(dataset["skipped"])
    warn(f"{dataset['examples']} images of {dataset['classes']} classes")
    for part, facts in dataset["splits"].items():
        warn(f"  {part}: {facts['examples']} images of {facts['classes']} classes")
    if not dataset["unseen_classes"]:
        warn("The parts share classes, so a result will be about other examples of these classes.")
    print(dataset["id"])


def print_result(result: Result) -> None:
    if result.details is None:
        _print_adaptation(result)
        return
    loss = result.metric.removeprefix("log10_")
    _print_optimizers(result, loss, "")
    if result.long_horizon:
        _print_optimizers(result.long_horizon, loss, " at ten times the horizon")


def _print_optimizers(comparison: Comparison, judged: str, where: str) -> None:
    console.print(f"\nFinal losses{where}, as geometric means of {comparison.tasks} test runs:")
    columns = ("training", "held-out", "diverged", "speed to Adam's loss", "verdict")
    table = Table("", *columns, box=box.SIMPLE_HEAD)
    named = {"learned φ": comparison.learned} | {each.name: each for each in comparison.baselines}
    for name, each in named.items():
        scores = {f"log10_{judged}": each} | each.other_scores
        losses = (f"{10 ** scores[f'log10_{x}_loss'].mean:#.3g}" for x in ("training", "held_out"))
        speed = each.speedup
        race = (
            f"{speed.steps:.1f}× steps, {speed.seconds:.1f}× time" if speed and speed.steps else ""
        )
        verdict = _VERDICTS[each.verdict] if isinstance(each, Baseline) else ""
        table.add_row(name, *losses, str(each.diverged), race, verdict)
    console.print(table)


def _print_adaptation(result: Result) -> None:
    direction = "higher" if result.higher_is_better else "lower"
    metric = result.metric.replace("_", " ")
    classes = ""
    if result.metric == "accuracy":
        classes = (
            " of new classes"
            if result.protocol.unseen_classes
            else " of classes that were not held out"
        )
    console.print(
        f"\n{metric.capitalize()} on {result.tasks} test tasks{classes} ({direction} is better):"
    )
    table = Table("", "mean ± 95%", "tuned to", "verdict", box=box.SIMPLE_HEAD)
    table.add_row("learned φ", _interval(result.learned))
    for baseline in result.baselines:
        table.add_row(
            baseline.name, _interval(baseline), _tuning(baseline), _VERDICTS[baseline.verdict]
        )
    console.print(table)
    if result.baselines:
        console.print("adam and adafactor start from a random network, the others from φ's start.")
    if (images := result.protocol.test_examples) and images < _FEW_TEST_IMAGES:
        console.print(
            f"All tasks come from only {images} test images. On other images, the figures may "
            "differ by far more than ± says."
        )
    for name, contender in [
        ("φ", result.learned),
        *((each.name, each) for each in result.baselines),
    ]:
        if contender.diverged:
            console.print(f"{name} diverged on {contender.diverged} of {result.tasks} tasks.")


def _interval(interval: Interval) -> str:
    return f"{interval.mean:.4f} ± {interval.ci95:.4f}"


def _tuning(baseline: Baseline) -> str:
    settings = baseline.settings
    if "learning_rate" not in settings:
        return ""
    return f"rate {settings['learning_rate']:.2g}, {settings['steps']} steps"
