"""Time a real outer step on small tasks against PyTorch with `vmap`. It needs the `torch` extra.

    python benchmarks/small_tasks.py

Both run second-order MAML on 16 sine waves a step: 1-40-40-1, 10 shots, 100 queries and 5 inner
steps. Each side runs in a process of its own, in turn, so that drift in the machine hits both.
A job has a worker's thread settings, and the library has TensorFlow's own.
"""

import json
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.tiny import Parser

STEPS, WARM_UP, NEVER = 120, 20, 1_000_000
SPEC = {
    "device": "cpu",
    "task": {"kind": "sinusoid", "shots": 10, "queries": 100},
    "model": {"head": "random"},
    "method": {"kind": "maml", "inner_steps": 5, "learning_rate": 0.005},
    "outer": {"meta_batch": 16, **dict.fromkeys(["steps", "validate_every"], NEVER)},
}


def our_seconds(way: str) -> float:
    from support.worker_settings import use_worker_settings

    import stepsmith
    from stepsmith.training.observer import Stopped

    if way == "job":
        use_worker_settings(SPEC)
    times = [time.perf_counter()]

    def on_step(step: int, _: object) -> None:
        times.append(time.perf_counter())
        if step == STEPS:
            raise Stopped

    with suppress(Stopped):
        stepsmith.train(SPEC, on_step=on_step)
    return float(np.median(np.diff(times)[WARM_UP:]))


def compare(rounds: int) -> dict[str, float]:
    baseline = [Path(__file__).parent / "support/torch_small_tasks.py", "vmap"]
    commands = {
        "torch": baseline,
        "torch_on_one_thread": [*baseline, "1"],
        "job": [__file__, "--ours", "job"],
        "library": [__file__, "--ours", "library"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            printed = subprocess.check_output([sys.executable, *command], text=True)
            seconds[name].append(json.loads(printed)["median_seconds"])
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    torch = min(medians["torch"], medians["torch_on_one_thread"])
    return medians | {f"{way}_ratio": torch / medians[way] for way in ("job", "library")}


if __name__ == "__main__":
    parser = Parser(__doc__, ["--rounds", "1"])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--ours", choices=["job", "library"], help="time stepsmith alone")
    args = parser.options()
    print(
        json.dumps(
            {"median_seconds": our_seconds(args.ours)} if args.ours else compare(args.rounds)
        )
    )
