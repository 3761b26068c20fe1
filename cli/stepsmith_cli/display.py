"""Progress and results on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from stepsmith.result import Baseline, Interval, Result

console = Console(markup=False, highlight=False)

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


def print_result(result: Result) -> None:
    direction = "higher" if result.higher_is_better else "lower"
    metric = result.metric.replace("_", " ")
    classes = ""
    if result.metric == "accuracy":
        classes = (
            " of new classes" if result.protocol.unseen_classes else " of classes seen in training"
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
    if result.metric == "accuracy" and result.baselines:
        console.print("Baselines start from a random network; φ includes a learned start.")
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
    decay = ", decayed" if settings["schedule"] == "cosine" else ""
    return f"rate {settings['learning_rate']:.2g}{decay}, {settings['steps']} steps"
