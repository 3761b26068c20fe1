"""`stepsmith.pretrained()` against tuned Adam, tuned Muon and its own untrained rule.

    python benchmarks/optimizer_suite.py [--development] [--weights FILE]

Rates are tuned on one seed, and three others are scored. A win or a loss is a gap between mean log
losses that is larger than both standard deviations over the seeds; anything less is a tie.
"""

from collections import Counter
from statistics import median

import numpy as np
from optimizer_tasks import development, rivals, suite, tiny
from optimizer_tasks.parts import Task
from optimizer_tasks.training import Contender, Run, Subject
from support.tiny import Parser, skip_without_omniglot

import stepsmith
from stepsmith.kinds.optimizer.racing import shortest_run

SEEDS, TUNING_SEED = (101, 102, 103), 100
RIVALS = ("Adam", "Muon", "untrained")


def logs(runs: list[Run], loss: str = "training_loss") -> np.ndarray:
    return np.log([getattr(run, loss) for run in runs])


def outcome(ours: np.ndarray, theirs: np.ndarray) -> str:
    gap = theirs.mean() - ours.mean()
    if abs(gap) <= max(ours.std(ddof=1), theirs.std(ddof=1)):
        return "tie"
    return "win" if gap > 0 else "loss"


def race(phi: Contender, seed: int, whole: Run, adam: Run, steps: int) -> tuple[float, float]:
    """φ's steps and seconds to Adam's final loss; infinite if it does not get there."""
    if whole.training_loss > adam.training_loss:
        return np.inf, np.inf
    runs = {steps: whole}

    def reaches(fewer: int) -> bool:
        runs[fewer] = phi.run(seed, steps=fewer)
        return runs[fewer].training_loss <= adam.training_loss

    shortest = shortest_run(reaches, steps)
    return shortest, runs[shortest].seconds


def measured(task: Task, phi) -> dict:
    subject = Subject(task)
    contenders = {
        "Adam": rivals.adam(subject),
        "Muon": rivals.muon(subject),
        "untrained": rivals.learned(subject, phi.untrained()),
        "φ": rivals.learned(subject, phi),
    }
    rates = {
        name: rivals.tuned_rate(contenders[name], TUNING_SEED, first)[0]
        for name, first in {"Adam": -2.0, "Muon": -1.5}.items()
    }
    runs = {name: [] for name in contenders}
    for seed in SEEDS:
        for name, contender in contenders.items():
            runs[name].append(contender.run(seed, rates.get(name, 1.0)))
    steps, seconds = np.transpose(
        [
            race(contenders["φ"], *each, task.steps)
            for each in zip(SEEDS, runs["φ"], runs["Adam"], strict=True)
        ]
    )
    adam_seconds = np.array([run.seconds for run in runs["Adam"]])
    compiling = {name: each.compile_seconds for name, each in contenders.items()}
    return {
        "runs": runs,
        "rates": rates,
        "steps": np.median(task.steps / steps),
        "seconds": np.median(adam_seconds / seconds),
        "seconds with compiling": np.median(
            (adam_seconds + compiling["Adam"]) / (seconds + compiling["φ"])
        ),
        "added compiling": compiling["φ"] - compiling["Adam"],
    }


def print_losses(rows: dict[str, dict], loss: str) -> None:
    print(f"\n{loss}: geometric means, with the standard deviation over seeds\n")
    print("| Task | φ |", " | ".join(RIVALS), "|\n" + "|---" * 5 + "|")
    outcomes, ratios = {name: Counter() for name in RIVALS}, {name: [] for name in RIVALS}
    for task, row in rows.items():
        each = {name: logs(runs, loss) for name, runs in row["runs"].items()}
        cells = {name: f"{np.exp(x.mean()):#.3g} ± {x.std(ddof=1):.1%}" for name, x in each.items()}
        for name in RIVALS:
            outcomes[name][found := outcome(each["φ"], each[name])] += 1
            ratios[name].append(np.exp(each["φ"].mean() - each[name].mean()))
            cells[name] += f", {found}"
        print("|", task, "|", " | ".join(cells[name] for name in ("φ", *RIVALS)), "|")
    counts = ("–".join(str(outcomes[name][x]) for x in ("win", "tie", "loss")) for name in RIVALS)
    print("| Wins–ties–losses | |", " | ".join(counts), "|")
    print("| Median of φ ÷ this | |", " | ".join(f"{median(ratios[x]):.3f}" for x in RIVALS), "|")


def print_races(rows: dict[str, dict]) -> None:
    columns = ("steps", "seconds", "seconds with compiling")
    print("\nAdam's cost over φ's, to Adam's final loss; 0 is not reached\n")
    print("| Task | Adam's rate | Muon's |", " | ".join(columns), "|\n" + "|---" * 6 + "|")
    for task, row in rows.items():
        rates = (f"{rate:.2g}" for rate in row["rates"].values())
        print("|", " | ".join([task, *rates, *(f"{row[x]:.2f}×" for x in columns)]), "|")
    medians = (f"{median(row[x] for row in rows.values()):.2f}×" for x in columns)
    print("| Median | | |", " | ".join(medians), "|")
    added = median(row["added compiling"] for row in rows.values())
    print(f"\nφ takes {added:.1f} s longer to compile than Adam, in the median")


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--development", action="store_true", help="the tasks for making choices")
    parser.add_argument("--weights", help="another φ than the pretrained one")
    args = parser.options()
    phi = stepsmith.load(args.weights) if args.weights else stepsmith.pretrained()
    tasks, rows = (development if args.development else suite).TASKS, {}
    if args.tiny:
        skip_without_omniglot()
        tiny.try_each(tasks)
    for task in tiny.TASKS if args.tiny else tasks:
        print(task.name, flush=True)
        rows[task.name] = measured(task, phi)
    print_losses(rows, "training_loss")
    print_losses(rows, "held_out_loss")
    print_races(rows)
    diverged = Counter()
    for row in rows.values():
        diverged.update({name: sum(x.diverged for x in runs) for name, runs in row["runs"].items()})
    print("Diverged runs:", dict(diverged))


if __name__ == "__main__":
    main()
