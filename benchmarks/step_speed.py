"""Time stepsmith's real outer step on the workloads of `torch_meta_lstm.py`.

    python benchmarks/step_speed.py omniglot-5shot
    python benchmarks/step_speed.py omniglot-5shot --compare    # needs the `torch` extra

The step is the one that a job runs, with a job's runtime settings: sample an episode, adapt all
layers, score the queries, backpropagate, clip, and apply Adam. The images are random.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

WAYS, QUERIES, FILTERS, HIDDEN = 5, 15, 32, 20
# image side, channels, shots, inner steps
WORKLOADS = {
    "omniglot-1shot": (28, 1, 1, 12),
    "omniglot-5shot": (28, 1, 5, 8),
    "imagenet-5shot": (84, 3, 5, 8),
}
WARM_UP_STEPS = 2


def time_outer_steps(workload: str, repeats: int) -> list[float]:
    import numpy as np

    from stepsmith.core.parts import PARTS
    from stepsmith.core.runtime import own_process
    from stepsmith.data.images.dataset import Dataset, ImageClass
    from stepsmith.data.images.preprocessing import Preprocessing
    from stepsmith.kinds.few_shot.family import FewShotFamily
    from stepsmith.spec import JobSpec
    from stepsmith.training.trainer import Trainer

    own_process()
    side, channels, shots, inner_steps = WORKLOADS[workload]
    task = {
        "kind": "few_shot",
        "dataset": "random",
        "ways": WAYS,
        "shots": shots,
        "queries": QUERIES,
        "train_ways": WAYS,
        "train_queries": QUERIES,
        "image_size": side,
        "shift": 0,
    }
    method = {
        "inner_steps": inner_steps,
        "hidden_size": HIDDEN,
        "gate_bias": "shared",
        "input_bias": -4.5,
    }
    spec = JobSpec.model_validate(
        {
            "task": task,
            "model": {
                "kind": "conv4",
                "filters": FILTERS,
                "norm": "batch",
                "head": "random",
                "pooling": "floor",
            },
            "method": {"kind": "meta_lstm", **method},
            "outer": {"learning_rate": 1e-3, "clip_norm": 0.25, "schedule": "constant"},
        }
    )
    pixels = np.random.default_rng(0).integers(0, 256, (20, 20, side, side, channels), np.uint8)
    preprocessing = Preprocessing(height=side, width=side, channels=channels)
    classes = [ImageClass(str(label), images) for label, images in enumerate(pixels)]
    dataset = Dataset(preprocessing, dict.fromkeys(PARTS, classes), unseen_classes=False)
    trainer = Trainer(spec, FewShotFamily(spec, spec.task, [dataset]))

    state, seconds = trainer.initial_state(), []
    for _ in range(repeats):
        began = time.perf_counter()
        state = trainer.step(state).state
        seconds.append(time.perf_counter() - began)
    return seconds


def compare(workload: str, repeats: int, rounds: int) -> dict[str, object]:
    """Each side runs in a process of its own, in turn, so that drift in the machine hits both."""
    scripts = {"torch": Path(__file__).with_name("torch_meta_lstm.py"), "stepsmith": Path(__file__)}
    seconds: dict[str, list[float]] = {name: [] for name in scripts}
    for _ in range(rounds):
        for name, script in scripts.items():
            command = [sys.executable, script, workload, "--repeats", str(repeats)]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode:
                sys.exit(f"{script.name} failed:\n{run.stderr}")
            seconds[name].append(json.loads(run.stdout)["median_seconds"])
    torch, ours = (statistics.median(seconds[name]) for name in scripts)
    return {
        "workload": workload,
        "torch_seconds": torch,
        "median_seconds": ours,
        "ratio": torch / ours,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument(
        "--compare", action="store_true", help="also run PyTorch, and print the ratio"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="turns that each side takes to compare"
    )
    args = parser.parse_args()
    if args.compare:
        print(json.dumps(compare(args.workload, args.repeats, args.rounds)))
    else:
        warm = time_outer_steps(args.workload, args.repeats + WARM_UP_STEPS)[WARM_UP_STEPS:]
        print(json.dumps({"workload": args.workload, "median_seconds": statistics.median(warm)}))
