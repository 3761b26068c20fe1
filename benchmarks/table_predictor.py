"""Time `adapt` and `predict` on new groups, and score φ with other numbers of known rows.

    python benchmarks/table_predictor.py

It trains on the built-in table, and then predicts for new stores of the same make, from CSV files.
The timing runs in a fresh process, so that it pays for importing and tracing.
"""

import csv
import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from support.markdown import print_table
from support.tiny import Parser

import stepsmith
from stepsmith.data.tables.built_in import stores

TASK = {"kind": "table", "dataset": "stores", "target": "sales", "group": "store"}
WEEKS, KNOWN = 52, (0, 1, 3, 10, 30)


def new_stores(count: int, known: int) -> list[dict]:
    """So many weeks of each store, and the 20 that are predicted."""
    table = stores(seed=1, count=count)
    places = np.random.default_rng(0).random((count, WEEKS)).argsort().ravel()
    chosen = places < known, places >= WEEKS - 20
    return [{name: values[rows] for name, values in table.items()} for rows in chosen]


def time_in_this_process(phi: str, groups: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "few.csv"), Path(folder, "new.csv")]
        for path, table in zip(files, new_stores(groups, 10), strict=True):
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
        times = [time.perf_counter()]
        learned = stepsmith.load(phi)
        importlib.import_module("stepsmith.core.runtime")

        for _ in range(2):
            times.append(time.perf_counter())
            learned.adapt(files[0]).predict(files[1])
    loading, first, second = np.diff([*times, time.perf_counter()])
    print(f"{groups:,} groups: {loading:.2f} s to load φ and TensorFlow, ", end="")
    print(f"{first:.2f} s for the first adapt and predict, and {second:.2f} s for the next.")


def errors(phi: str, groups: int):
    learned = stepsmith.load(phi)
    for known in KNOWN:
        few, new = new_stores(groups, known)
        error = np.mean((learned.adapt(few).predict(new) - new["sales"]) ** 2)
        yield [str(known), f"{error / new['sales'].var():.3f}"]


if __name__ == "__main__":
    parser = Parser(__doc__, ["--groups", "3"])
    parser.add_argument("--groups", type=int, nargs="+", default=[1000, 20_000])
    parser.add_argument("--phi", help="the weights of such a job, to save the training")
    parser.add_argument("--only-time", action="store_true")
    args = parser.options()
    if args.only_time:
        sys.exit(time_in_this_process(args.phi, args.groups[0]))
    with tempfile.TemporaryDirectory() as scratch:
        if not (phi := args.phi):
            outer = {"steps": 2, "validation_tasks": 4} if args.tiny else {}
            spec = {"task": TASK, "outer": outer, "evaluation": {"tasks": 8, "baselines": []}}
            stepsmith.train(spec, out=(phi := f"{scratch}/phi.safetensors"))
        for groups in args.groups:
            arguments = "--only-time", "--phi", phi, "--groups", str(groups)
            subprocess.run([sys.executable, __file__, *arguments], check=True)
        headings = ["Known rows", "Error over the variance"]
        print_table("φ for 10 shots", headings, errors(phi, args.groups[0]))
