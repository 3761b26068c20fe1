"""Time stepsmith's real outer step on the workloads of `torch_meta_lstm.py`.

    python benchmarks/step_speed.py omniglot-5shot
    python benchmarks/step_speed.py omniglot-5shot --compare    # needs the `torch` extra

The steps are those of a real run, with a job's runtime settings. For each of a step's episodes, the
executor samples it, adapts all layers, scores the queries and backpropagates; the trainer then
clips and applies Adam. No validation or checkpoint falls among them. The images are random.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.step_workloads import (
    FILTERS,
    HIDDEN,
    QUERIES,
    TINY_ARGUMENTS,
    WAYS,
    WORKLOADS,
    add_sizes,
    print_median,
)
from support.tiny import Parser

import stepsmith
from stepsmith.training.observer import Stopped

CLASSES, IMAGES_OF_A_CLASS = 30, 20
NEVER = 1_000_000


def spec_for(workload: str, dataset: Path, episodes: int = 1) -> dict:
    side, _, shots, inner_steps = WORKLOADS[workload]
    return {
        "device": "cpu",
        "task": {
            "kind": "few_shot",
            "dataset": str(dataset),
            "ways": WAYS,
            "shots": shots,
            "queries": QUERIES,
            "train_ways": WAYS,
            "train_queries": QUERIES,
            "image_size": side,
            "shift": 0,
        },
        "model": {
            "kind": "conv4",
            "filters": FILTERS,
            "norm": "batch",
            "head": "random",
            "pooling": "floor",
        },
        "method": {
            "kind": "meta_lstm",
            "adapt": "all",
            "inner_steps": inner_steps,
            "hidden_size": HIDDEN,
            "gate_bias": "shared",
            "input_bias": -4.5,
        },
        "outer": {
            "optimizer": "adam",
            "learning_rate": 1e-3,
            "clip_norm": 0.25,
            "schedule": "constant",
            "meta_batch": episodes,
            **dict.fromkeys(["steps", "validate_every", "checkpoint_every"], NEVER),
        },
    }


def write_images(workload: str, path: Path) -> None:
    side, channels, *_ = WORKLOADS[workload]
    labels = np.arange(CLASSES).repeat(IMAGES_OF_A_CLASS)
    images = np.random.default_rng(0).integers(
        0, 256, (len(labels), side, side, channels), np.uint8
    )
    np.savez(path, images=images, labels=labels)


def time_outer_steps(workload: str, steps: int, episodes: int) -> list[float]:
    # The process that only compares the two sides has no need of TensorFlow.
    from support.worker_settings import use_worker_settings

    times = [time.perf_counter()]

    def on_step(step: int, _: object) -> None:
        times.append(time.perf_counter())
        if step == steps:
            raise Stopped

    with tempfile.TemporaryDirectory() as folder, suppress(Stopped):
        write_images(workload, path := Path(folder, "random.npz"))
        spec = spec_for(workload, path, episodes)
        use_worker_settings(spec)
        stepsmith.train(spec, on_step=on_step)
    return np.diff(times).tolist()


def compare(workload: str, repeats: int, episodes: int, rounds: int) -> dict[str, object]:
    """Each side runs in a process of its own, in turn, so that drift in the machine hits both."""
    baseline = Path(__file__).with_name("torch_meta_lstm.py")
    sides = {"torch": [baseline], "tuned_torch": [baseline, "--tuned"], "stepsmith": [__file__]}
    speeds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, script in sides.items():
            command = [
                sys.executable,
                *script,
                workload,
                f"--repeats={repeats}",
                f"--episodes={episodes}",
            ]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode:
                sys.exit(f"{name} failed:\n{run.stderr}")
            speeds[name].append(json.loads(run.stdout)["episodes_a_second"])
    medians = {name: statistics.median(each) for name, each in speeds.items()}
    return {
        "workload": workload,
        "episodes_a_second": medians,
        "ratio": medians["stepsmith"] / medians["torch"],
        "ratio_to_tuned": medians["stepsmith"] / medians["tuned_torch"],
    }


if __name__ == "__main__":
    parser = Parser(__doc__, [*TINY_ARGUMENTS, "--compare", "--rounds", "1"])
    add_sizes(parser)
    parser.add_argument(
        "--compare", action="store_true", help="also run PyTorch, and print the ratio"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="turns that each side takes to compare"
    )
    args = parser.options()
    if args.compare:
        print(json.dumps(compare(args.workload, args.repeats, args.episodes, args.rounds)))
    else:
        print_median(time_outer_steps, args)
