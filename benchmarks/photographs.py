"""Default few-shot jobs on real photographs, against the backbone's own baselines.

    python benchmarks/photographs.py mini_imagenet grocery
    python benchmarks/photographs.py grocery --clock

The archives are read from `photos/` in STEPSMITH_DATA_DIR; docs/benchmarks.md says what they hold.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from support.local_service import local_service
from support.markdown import print_table
from support.tiny import Parser

import stepsmith
from stepsmith.core.paths import data_dir
from stepsmith.formats.result import Result

EPISODES = {
    "mini_imagenet": [(5, 1), (5, 5)],
    "grocery": [(5, 1), (5, 5), (16, 1), (16, 5)],
    "made-up": [(2, 1)],
}
"""Ways and shots. The groceries' split has 16 test classes."""
PROBES, STAGES = ("nearest_mean", "logistic"), ("untrained", "no_inner_steps")
TINY = {
    "model": {"kind": "backbone", "rank": 2},
    "method": {"inner_steps": 1},
    "outer": {"steps": 1, "validation_tasks": 2},
    "evaluation": {"tasks": 4, "tuning_tasks": 1, "baselines": [*PROBES, *STAGES]},
}


def spec_for(dataset: str, ways: int, shots: int, is_tiny: bool) -> dict:
    task = {"kind": "few_shot", "dataset": dataset, "ways": ways, "shots": shots}
    return TINY | {"task": task | {"image_size": 14}} if is_tiny else {"task": task}


def accuracy_row(result: Result) -> list[str]:
    found, ours = {each.name: each for each in result.baselines}, result.learned
    probes = [found[name] for name in PROBES]
    best = max(probes, key=lambda each: each.mean)
    lead = best.difference
    return [
        *(f"{found[name].mean:.1%}" for name in (*PROBES, *STAGES)),
        f"{ours.mean:.1%} ({ours.low:.1%} to {ours.high:.1%})",
        f"{100 * lead.mean:+.1f} ({100 * lead.low:+.1f} to {100 * lead.high:+.1f})",
        ", ".join(each.verdict for each in probes),
    ]


def calibration_row(result: Result) -> list[str]:
    found = result.calibration
    errors = (f"{100 * x:.1f}" for x in (found.uncalibrated_error, found.calibration_error))
    refused = (f"{x:.0%}" for x in (found.outsiders_refused, found.members_refused))
    return [*errors, f"{found.auroc:.3f}", *refused]


def accuracies(name: str, path: Path, is_tiny: bool) -> None:
    rows, calibrations, first = [], [], None
    for ways, shots in EPISODES[name]:
        trained = stepsmith.train(spec_for(str(path), ways, shots, is_tiny))
        first = first or trained
        rows.append([f"{ways} ways, {shots} shots", *accuracy_row(trained.result)])
        calibrations.append([rows[-1][0], *calibration_row(trained.result)])
    for ways, shots in EPISODES[name][1:]:
        result = first.evaluate(path, ways=ways, shots=shots, evaluation={"baselines": []})
        label = f"{ways} ways, {shots} shots, with the first φ ({result.learned.mean:.1%})"
        calibrations.append([label, *calibration_row(result)])
    print_table(name, ["", *PROBES, *STAGES, "φ", "Over the better probe", "Verdicts"], rows)
    headings = ["", "Error before", "After", "AUROC", "Outsiders refused", "Members refused"]
    print_table("Calibration", headings, calibrations)


def clock(name: str, path: Path, is_tiny: bool, folder: Path) -> None:
    """The first job includes the upload and the features. The others find those ready."""
    rows = []
    with local_service() as (url, _), stepsmith.Client(url) as client:
        began, dataset = time.perf_counter(), client.upload(path)["id"]
        for seed, (ways, shots) in enumerate([EPISODES[name][0], *EPISODES[name]]):
            spec = spec_for(dataset, ways, shots, is_tiny) | {"seed": seed}
            client.download(client.wait(client.submit(spec)), phi := folder / "phi.safetensors")
            seconds, began = time.perf_counter() - began, time.perf_counter()
            megabytes = phi.stat().st_size / 1e6
            rows.append([f"{ways} ways, {shots} shots", f"{seconds:.0f}", f"{megabytes:.1f}"])
            print(*rows[-1], flush=True)
    print_table(f"{name}, through the service", ["Job", "Seconds to φ", "MB"], rows)


def made_up(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    for label in "ab":
        (folder / label).mkdir(parents=True)
        for number in range(6):
            pixels = rng.integers(0, 256, (64, 64, 3), np.uint8)
            Image.fromarray(pixels).save(folder / label / f"{number}.png")
    return folder


if __name__ == "__main__":
    parser = Parser(__doc__, ["made-up"])
    parser.add_argument("datasets", nargs="+", choices=EPISODES)
    parser.add_argument("--clock", action="store_true", help="time jobs on a real service instead")
    args = parser.options()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.datasets:
            is_tiny, archive = name == "made-up", data_dir() / "photos" / f"{name}.zip"
            path = made_up(Path(scratch, name)) if is_tiny else archive
            if args.clock:
                clock(name, path, is_tiny, Path(scratch))
            else:
                accuracies(name, path, is_tiny)
