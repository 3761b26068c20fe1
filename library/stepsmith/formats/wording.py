"""A result in words. The command line and the dashboard show these, and add none of their own."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepsmith.formats.result import (
        Baseline,
        Comparison,
        Contender,
        Interval,
        Reliability,
        Result,
    )

LABELS = {
    "adam": "tuned Adam",
    "adafactor": "tuned Adafactor",
    "muon": "tuned Muon",
    "untrained": "its untrained self",
    "start": "the φ that it started from",
    "adam_finetune": "fine-tuning with Adam",
    "adafactor_finetune": "fine-tuning with Adafactor",
    "no_inner_steps": "taking no inner steps",
    "pooled": "one pooled model",
    "pooled_finetune": "fine-tuning the pooled model",
    "trees": "corrected boosted trees",
    "support_mean": "the support rows' typical value",
    "nearest_mean": "the backbone's nearest mean",
    "logistic": "logistic regression on the backbone",
}
_COMPARED = {
    "better": "better than",
    "unclear": "not clearly different from",
    "worse": "worse than",
}
_LOG = "log10_"
_MOST_NAMES = 10


def summary(result: "Result") -> str:
    clauses = [
        f"{words} {listed(labels)}"
        for verdict, words in _COMPARED.items()
        if (labels := [x.label for x in result.baselines if x.verdict == verdict])
    ]
    sentence = _achievement(result)
    sentence += f": {'; '.join(clauses)}" if clauses else ", and was compared with nothing"
    if diverged := sum(x.learned.diverged for _, x in comparisons(result)):
        sentence += f"; and {diverged} of its runs diverged"
    if result.protocol.gained_nothing:
        return (
            "Training gained nothing that validation could show, "
            f"so these are the weights that it started from. {sentence}."
        )
    return f"{sentence}."


def tables(result: "Result") -> Iterator[dict[str, Any]]:
    means = "geometric means" if result.metric.startswith(_LOG) else "means"
    for where, comparison in comparisons(result):
        columns, tasks = _columns(result.metric, comparison), comparison.tasks
        yield {
            "title": f"Results{where}, as {means} of {tasks:,} test tasks with 95% intervals",
            "headings": list(columns),
            "rows": list(zip(*columns.values(), strict=True)),
        }


def reliability(found: "Reliability") -> str:
    return (
        f"φ gives its answers a mean probability of {found.confidence:.0%}, with a calibration "
        f"error of {100 * found.calibration_error:.1f} points. Asked for “none of these”, it "
        f"refuses {found.outsiders_refused:.0%} of the pictures of other classes, and "
        f"{found.members_refused:.0%} of those that belong (AUROC {found.auroc:.2f})."
    )


def divergences(result: "Result") -> Iterator[str]:
    """Of the baselines. Those of φ are in the summary."""
    for where, comparison in comparisons(result):
        for each in comparison.baselines:
            if each.diverged:
                runs = f"{each.diverged} of {comparison.tasks} runs"
                yield f"With {each.label}, {runs} diverged{where}."


def comparisons(result: "Result") -> Iterator[tuple[str, "Comparison"]]:
    """Each with the words that tell it from the others."""
    yield "", result
    if result.long_horizon:
        yield " at ten times the horizon", result.long_horizon


def name_of(metric: str) -> str:
    return metric.removeprefix(_LOG).replace("held_out", "held-out").replace("_", " ")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def some_of(names: Sequence[object]) -> str:
    """Users' own words, quoted and cut short."""
    shown = [repr(str(name)[:40]) for name in names[:_MOST_NAMES]]
    return listed(shown + [f"{len(names) - len(shown):,} more"] * (len(names) > len(shown)))


def _achievement(result: "Result") -> str:
    metric, learned = result.metric, result.learned
    if metric == "accuracy":
        return f"φ reaches an accuracy of {_score(metric, learned)} on {_tested_on(result)}"
    if not math.isfinite(learned.mean):
        return f"φ reaches no {name_of(metric)}"
    final = "final " if metric.startswith(_LOG) and "final" not in metric else ""
    where = f" times {result.error_unit}" if result.error_unit else ""
    where += f" on {_tested_on(result)}" if result.protocol.test_groups else ""
    where += " where it does not diverge" if learned.diverged else ""
    return f"φ reaches a {final}{name_of(metric)} of {_figure(metric, learned.mean)}{where}"


def _tested_on(result: "Result") -> str:
    if groups := result.protocol.test_groups:
        return f"{groups:,} new groups"
    if result.protocol.classes_in_doubt:
        return "classes that it may have met before"
    return "new classes" if result.protocol.unseen_classes else "new images of the training classes"


def _columns(metric: str, comparison: "Comparison") -> dict[str, list[str]]:
    learned, baselines = comparison.learned, comparison.baselines
    everyone: list[Contender] = [learned, *baselines]
    columns = {
        "": ["φ", *(x.label for x in baselines)],
        "tuned to": ["", *map(_tuning, baselines)],
        name_of(metric): [_score(metric, x) for x in everyone],
        **{
            name_of(other): [_score(other, x.other_scores[other]) for x in everyone]
            for other in learned.other_scores
            if other.startswith(_LOG)
        },
        "diverged": [f"{x.diverged} of {comparison.tasks}" if x.diverged else "" for x in everyone],
        "speed to Adam's loss, without compiling": list(map(_speed, everyone)),
        "φ's loss ÷ this" if metric.startswith(_LOG) else "φ minus this": [
            "",
            *(_difference(metric, x.difference) for x in baselines),
        ],
        "φ is": ["", *(x.verdict for x in baselines)],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _figure(metric: str, value: float) -> str:
    if metric == "accuracy":
        return f"{value:.1%}"
    return f"{10 ** min(value, 300) if metric.startswith(_LOG) else value:.3g}"


def _score(metric: str, score: "Interval") -> str:
    if not math.isfinite(score.mean):
        return "none"
    mean, low, high = (_figure(metric, x) for x in (score.mean, score.low, score.high))
    # An optimizer's tasks differ by powers of ten, so their spread says nothing of the optimizer.
    return mean if metric.startswith(_LOG) else f"{mean} ({low} to {high})"


def _difference(metric: str, gap: "Interval") -> str:
    def signed(value: float) -> str:
        if metric.startswith(_LOG):
            return f"{_figure(metric, value)}×"
        return f"{100 * value:+z.1f}" if metric == "accuracy" else f"{value:+z.2g}"

    unit = " points" if metric == "accuracy" else ""
    text = f"{signed(gap.mean)}{unit} ({signed(gap.low)} to {signed(gap.high)})"
    return text if math.isfinite(gap.mean) else "none"


def _speed(contender: "Contender") -> str:
    if not (speed := contender.speedup):
        return ""
    return (
        f"{speed.steps:.1f}× in steps, {speed.seconds:.1f}× in seconds"
        if speed.steps
        else "not reached"
    )


def _tuning(baseline: "Baseline") -> str:
    if features := baseline.settings.get("features"):
        centred = ", centred" if baseline.settings["centred"] else ""
        return f"{features}{centred}" + (f", C {c:g}" if (c := baseline.settings.get("c")) else "")
    if not (rate := baseline.settings.get("learning_rate")):
        return ""
    steps = baseline.settings.get("steps")
    return f"rate {rate:.2g}" + (f", {steps} steps" if steps else "")
