"""The table of Ravi and Larochelle (2017): a four-block convnet from scratch, on miniImageNet.

    python benchmarks/paper_table.py

It trains the spec in paper_table.json once, and tests that φ at 1 shot and at 5. The archive
is `photos/mini_imagenet.zip` in STEPSMITH_DATA_DIR.
"""

import json
import logging
import time
from pathlib import Path

from support.markdown import print_table
from support.tiny import TINY_JOB, Parser

import stepsmith
from stepsmith.core.paths import data_dir
from stepsmith.formats.result import Result

PUBLISHED = {1: 0.434, 5: 0.606}


def row(shots: int, result: Result, seconds: float) -> list[str]:
    ours, (without_steps,) = result.learned, result.baselines
    return [
        str(shots),
        f"{PUBLISHED[shots]:.1%}",
        f"{ours.mean:.1%} ({ours.low:.1%} to {ours.high:.1%})",
        f"{without_steps.mean:.1%}",
        f"{seconds / 60:.1f}",
    ]


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--out", help="a file to save φ in")
    args = parser.options()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    spec = json.loads(Path(__file__).with_suffix(".json").read_text())
    dataset = "digits" if args.tiny else str(data_dir() / "photos" / spec["task"]["dataset"])
    spec["task"]["dataset"] = dataset
    if args.tiny:
        spec["task"] |= {"ways": 2, "train_ways": 2, "image_size": 8, "train_image_size": 4}
        spec |= TINY_JOB

    began = time.perf_counter()
    trained = stepsmith.train(spec)
    rows = [row(1, trained.result, time.perf_counter() - began)]
    if args.out:
        trained.save(args.out)
    at_five = trained.evaluate(
        dataset, ways=spec["task"]["ways"], shots=5, evaluation=spec["evaluation"]
    )
    rows.append(row(5, at_five, time.perf_counter() - began))
    headings = ["Shots", "Published", "φ", "Without inner steps", "Minutes from the start"]
    print_table("miniImageNet, 5 ways", headings, rows)


if __name__ == "__main__":
    main()
