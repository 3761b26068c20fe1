"""Meta-train an optimizer for a Keras MLP on a table, with default settings, under three seeds.

The table is `tables/housing.csv` in STEPSMITH_DATA_DIR: the California housing data, with the
columns `median_house_value` and `ocean_proximity`. The model has no input layer and so no weights,
and every run draws its own.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from support.markdown import print_table
from support.tiny import Parser

import stepsmith
from stepsmith.core import paths
from stepsmith.formats.result import Baseline

import keras  # isort: skip

BASELINES = {"start": "The start", "adam": "Tuned Adam", "muon": "Tuned Muon"}
TINY = {
    "init_from": None,
    "method": {"kind": "adam"},
    "outer": {"steps": 1, "validation_tasks": 2},
    "evaluation": {"tasks": 2, "baselines": ["untrained"]},
}


def mlp() -> keras.Model:
    dense = keras.layers.Dense
    return keras.Sequential([dense(64, "relu"), dense(64, "relu"), dense(1)])


def compared(baseline: Baseline | None) -> str:
    if baseline is None:
        return ""
    mean, low, high = (10 ** getattr(baseline.difference, x) for x in ("mean", "low", "high"))
    return f"{mean:.3f} ({low:.3f} to {high:.3f}), `{baseline.verdict}`"


def row(table: Path, target: str, seed: int, settings: dict) -> list[str]:
    task = {"kind": "optimizer", "dataset": str(table), "target": target}
    began = time.process_time()
    result = stepsmith.train({"seed": seed, "task": task, "model": mlp()} | settings).result
    baselines = {each.name: each for each in result.baselines}
    return [
        str(seed),
        str(result.protocol.weights_step),
        f"{10**result.learned.mean:.4f}",
        *(compared(baselines.get(name)) for name in BASELINES),
        f"{time.process_time() - began:.0f}",
    ]


def write_diabetes(path: Path) -> Path:
    data = load_diabetes()
    header = ",".join([*data.feature_names, "y"])
    np.savetxt(path, np.c_[data.data, data.target], "%g", ",", header=header, comments="")
    return path


def main() -> None:
    parser = Parser(__doc__, ["--target", "y", "--seeds", "0"])
    parser.add_argument("--table", type=Path, default=paths.data_dir() / "tables/housing.csv")
    parser.add_argument("--target", default="median_house_value")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.options()
    with tempfile.TemporaryDirectory() as scratch:
        table = write_diabetes(Path(scratch, "diabetes.csv")) if options.tiny else options.table
        settings = TINY if options.tiny else {}
        print_table(
            "φ's held-out loss, and its ratio to each baseline's with a 95% interval",
            ["Seed", "Outer step of φ", "φ", *BASELINES.values(), "CPU seconds"],
            (row(table, options.target, seed, settings) for seed in options.seeds),
        )


if __name__ == "__main__":
    main()
