"""A result, for people."""

from stepsmith.result import Baseline, Comparison, Contender, Interval, Result
from stepsmith.spec.outer import FROM_A_FRESH_NETWORK
from stepsmith_cli.terminal import print_table, say

EVALUATING = "testing φ and the baselines"

_FEW_TEST_IMAGES = 1000


def print_result(result: Result) -> None:
    if result.details is None:
        _print_adaptation(result)
    else:
        _print_optimizers(result, result.metric, "")
        if result.long_horizon:
            _print_optimizers(result.long_horizon, result.metric, " at ten times the horizon")
    say(f"\n{result.summary}")


def _print_optimizers(comparison: Comparison, metric: str, where: str) -> None:
    def row(name: str, each: Contender) -> list[object]:
        scores, speed = {metric: each} | each.other_scores, each.speedup
        losses = (f"{10 ** scores[f'log10_{x}_loss'].mean:#.3g}" for x in ("training", "held_out"))
        race = "not reached" if speed else ""
        if speed and speed.steps:
            race = f"{speed.steps:.1f}× in steps, {speed.seconds:.1f}× in seconds"
        return [name, *losses, each.diverged, race, _verdict(each)]

    say(f"\nFinal losses{where}, as geometric means of {comparison.tasks} test runs:")
    headings = ["", "training", "held-out", "diverged", "speed to Adam's loss", "φ is"]
    print_table(headings, (row(*each) for each in _named(comparison)))


def _print_adaptation(result: Result) -> None:
    direction = "higher" if result.higher_is_better else "lower"
    metric = result.metric.replace("_", " ").capitalize()
    say(f"\n{metric} on {result.tasks} test tasks ({direction} is better):")
    rows = ([name, _interval(x), _tuning(x), _verdict(x)] for name, x in _named(result))
    print_table(["", "mean ± 95%", "tuned to", "φ is"], rows)
    if any(each.name in FROM_A_FRESH_NETWORK for each in result.baselines):
        say("A baseline starts from a random network, unless it fine-tunes or takes no steps.")
    if (images := result.protocol.test_examples) and images < _FEW_TEST_IMAGES:
        say(
            f"All tasks come from only {images} test images. On other images, the figures may "
            "differ by far more than ± says."
        )
    for each in result.baselines:
        if each.diverged:
            say(f"{each.name} diverged on {each.diverged} of {result.tasks} tasks.")


def _named(comparison: Comparison) -> list[tuple[str, Contender]]:
    return [("learned φ", comparison.learned), *((x.name, x) for x in comparison.baselines)]


def _interval(interval: Interval) -> str:
    return f"{interval.mean:.4f} ± {interval.ci95:.4f}"


def _verdict(contender: Contender) -> str:
    return contender.verdict if isinstance(contender, Baseline) else ""


def _tuning(contender: Contender) -> str:
    settings = contender.settings if isinstance(contender, Baseline) else {}
    if "learning_rate" not in settings:
        return ""
    return f"rate {settings['learning_rate']:.2g}, {settings['steps']} steps"
