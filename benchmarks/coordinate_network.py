"""The job of examples/coordinate_network.py, against tuned MAML and 20 steps of tuned Adam.

    python benchmarks/coordinate_network.py photos.zip
    python benchmarks/coordinate_network.py photos.zip --maml

PSNR is that of the mean squared error over the test photographs, and then the mean over seeds.
"""

import runpy
import time
from statistics import fmean

import numpy as np
from support.tiny import ROOT, Parser
from support.tuned_maml import maml_errors

import stepsmith

ADAM_STEPS = 20
TINY = {"outer": {"steps": 2, "validation_tasks": 2}, "evaluation": {"tasks": 2, "baselines": []}}


def main() -> None:
    parser = Parser(__doc__, ["--seeds", "0"])
    parser.add_argument("photographs", nargs="?", help="a zip of at least 800")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--maml", action="store_true", help="tune and test MAML instead")
    args = parser.options()
    example = runpy.run_path(str(ROOT / "examples/coordinate_network.py"))
    example["keras"].utils.set_random_seed(0)
    if args.tiny:
        photographs = np.random.default_rng(0).random((10, 4, 4, 3))
    else:
        photographs = example["read_photographs"](args.photographs)
    spec = example["spec_for"](photographs) | (TINY if args.tiny else {})
    # A job's errors are in units of each channel's variance.
    variance = photographs.var((0, 1, 2)).mean()

    def show(name: str, errors: list[float]) -> None:
        decibels = [-10 * np.log10(error * variance) for error in errors]
        print(f"{name}: {fmean(decibels):.1f} dB", np.round(decibels, 1), flush=True)

    if args.maml:
        rate, errors = maml_errors(spec, args.seeds, -1.5)
        return show(f"5 steps of MAML at the rate {rate:.2g}", errors)
    ours, adam = [], []
    for seed in args.seeds:
        began, evaluation = time.perf_counter(), spec["evaluation"] | {"baselines": []}
        trained = stepsmith.train(spec | {"seed": seed, "evaluation": evaluation})
        print(f"Seed {seed} took {time.perf_counter() - began:.0f} s.", flush=True)
        ours.append(trained.result.learned.mean)
        # A baseline may take ten times φ's steps.
        short = {
            "seed": seed,
            "method": {"inner_steps": ADAM_STEPS // 10},
            "outer": {"steps": 1, "validation_tasks": 2},
        }
        adam += [] if args.tiny else [stepsmith.train(spec | short).result.baselines[0].mean]
    show("5 steps of φ", ours)
    if adam:
        show(f"{ADAM_STEPS} steps of tuned Adam from a fresh start", adam)


if __name__ == "__main__":
    main()
