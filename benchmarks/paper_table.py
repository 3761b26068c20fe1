"""The table of Ravi and Larochelle (2017): a four-block convnet from scratch, on miniImageNet.

    python benchmarks/paper_table.py

It trains the spec in paper_table.json for 1 shot. A second, short job goes on from that φ for 5
shots. The archive is `photos/mini_imagenet.zip` in STEPSMITH_DATA_DIR.
"""

import json
import logging
import tempfile
import time
from pathlib import Path

from support.markdown import print_table
from support.tiny import TINY_JOB, Parser

import stepsmith
from stepsmith.core.paths import data_dir
from stepsmith.formats.result import Result

PUBLISHED = {1: 0.434, 5: 0.606}
FOR_FIVE_SHOTS = {
    "task": {"shots": 5, "train_ways": 10, "train_queries": 4, "class_loss": 0}
    | {"rotations": False, "train_image_size": None, "crop": 0.3},
    "method": {"gate_bias": "per_step", "step_bias_scale": 100, "input_bias": -4},
    "outer": {"steps": 500, "learning_rate": 0.0004, "validate_every": 250},
}


def row(shots: int, result: Result, seconds: float) -> list[str]:
    ours, (without_steps, *_) = result.learned, result.baselines
    return [
        str(shots),
        f"{PUBLISHED[shots]:.1%}",
        f"{ours.mean:.1%} ({ours.low:.1%} to {ours.high:.1%})",
        f"{without_steps.mean:.1%}",
        f"{seconds / 60:.1f}",
    ]


def job(spec: dict, out: Path) -> list[str]:
    began = time.perf_counter()
    result = stepsmith.train(spec, out=out).result
    return row(spec["task"]["shots"], result, time.perf_counter() - began)


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--first", type=Path, help="the φ for 1 shot, which is trained if absent")
    args = parser.options()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    first = json.loads(Path(__file__).with_suffix(".json").read_text())
    first["task"]["dataset"] = str(data_dir() / "photos" / first["task"]["dataset"])
    second = first | {name: first[name] | fields for name, fields in FOR_FIVE_SHOTS.items()}
    if args.tiny:
        small = {"dataset": "digits", "train_ways": 5, "image_size": 8, "train_image_size": 4}
        first, second = (x | TINY_JOB | {"task": x["task"] | small} for x in (first, second))
    with tempfile.TemporaryDirectory() as folder:
        phi = args.first or Path(folder, "first")
        rows = [] if phi.exists() else [job(first, phi)]
        rows.append(job(second | {"init_from": str(phi)}, Path(folder, "second")))
    headings = ["Shots", "Published", "φ", "Without inner steps", "Minutes"]
    print_table("miniImageNet, 5 ways", headings, rows)


if __name__ == "__main__":
    main()
