"""How often a default job finds something in noise: `python benchmarks/noise.py`.

No method can beat chance on these datasets, so every verdict but `unclear` is false.
"""

import tempfile
from pathlib import Path

import numpy as np
from support.tiny import TINY_JOB, Parser

import stepsmith

SHAPES = [(5, 20), (2, 10), (10, 40), (25, 20)]
"""Classes, and images of each. The last has enough classes to hold some out."""


def main() -> None:
    parser = Parser(__doc__, tiny_arguments=["--datasets", "1"])
    parser.add_argument("--datasets", type=int, default=20)
    options = parser.options()
    verdicts, held = [], []
    for seed in range(options.datasets):
        classes, each = SHAPES[seed % len(SHAPES)]
        images = np.random.default_rng(seed).integers(0, 256, (classes * each, 12, 12), np.uint8)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                path := Path(folder, "noise.npz"),
                images=images,
                labels=np.arange(len(images)) % classes,
            )
            spec = {"seed": seed, "task": {"kind": "few_shot", "dataset": str(path)}}
            trained = stepsmith.train(spec | TINY_JOB if options.tiny else spec)
        result, chance = trained.result, 1 / trained.spec.task.ways
        verdicts += [each.verdict for each in result.baselines]
        held += [x.low <= chance <= x.high for x in (result.learned, *result.baselines)]
        print(f"{classes} classes × {each}: {result.summary}", flush=True)
    print(f"{sum(each != 'unclear' for each in verdicts)} of {len(verdicts)} verdicts are false")
    print(f"{sum(held)} of {len(held)} intervals hold chance")


if __name__ == "__main__":
    main()
