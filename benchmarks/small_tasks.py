"""Time a real outer step on small tasks against PyTorch with `vmap`. It needs the `torch` extra.

    python benchmarks/small_tasks.py

Both run second-order MAML on 16 sine waves a step: 1-40-40-1, 10 shots, 100 queries and 5 inner
steps. Each side runs in a process of its own, in turn, so that drift in the machine hits both.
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


def our_seconds() -> float:
    import stepsmith
    from stepsmith.training.observer import Stopped

    times = [time.perf_counter()]

    def on_step(step: int, _: object) -> None:
        times.append(time.perf_counter())
        if step == STEPS:
            raise Stopped

    with suppress(Stopped):
        stepsmith.train(SPEC, on_step=on_step)
    return float(np.median(np.diff(times)[WARM_UP:]))


def compare(rounds: int) -> dict[str, float]:
    commands = {
        "torch_seconds": [Path(__file__).parent / "support/torch_small_tasks.py", "vmap"],
        "median_seconds": [__file__, "--ours"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            printed = subprocess.check_output([sys.executable, *command], text=True)
            seconds[name].append(json.loads(printed)["median_seconds"])
    torch, ours = medians = [statistics.median(each) for each in seconds.values()]
    return dict(zip(seconds, medians, strict=True)) | {"ratio": torch / ours}


if __name__ == "__main__":
    parser = Parser(__doc__, ["--rounds", "1"])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--ours", action="store_true", help="time stepsmith alone")
    args = parser.options()
    print(json.dumps({"median_seconds": our_seconds()} if args.ours else compare(args.rounds)))
