"""Default table jobs on real tables, through a real service, against their baselines and MAML.

    python benchmarks/tables.py walmart bicycles exam walmart-ordered
    python benchmarks/tables.py walmart bicycles --maml

The tables are read from `tables/` in STEPSMITH_DATA_DIR; docs/benchmarks.md says where to get them.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

from support.local_service import local_service
from support.markdown import print_table
from support.tiny import Parser
from support.tuned_maml import maml_errors

import stepsmith
from stepsmith.core.paths import data_dir

_WEATHER = ["hr", "workingday", "weathersit", "temp", "hum", "windspeed"]
_CALENDAR = ["season", "yr", "mnth", "holiday", "weekday", "atemp"]
"""With these it is every column but `casual` and `registered`, which add up to the target."""
_WALMART = "Walmart_Store_sales.csv", {"target": "Weekly_Sales", "group": "Store", "shots": 10}
_BICYCLES = "hour.csv", {"target": "cnt", "group": "dteday", "shots": 6, "features": _WEATHER}
TABLES = {
    "walmart": _WALMART,
    "bicycles": _BICYCLES,
    "bicycles-calendar": (_BICYCLES[0], _BICYCLES[1] | {"features": _WEATHER + _CALENDAR}),
    "exam": ("Exam.csv", {"target": "normexam", "group": "school"}),
    "walmart-ordered": (_WALMART[0], _WALMART[1] | {"order": "Date"}),
    "bicycles-ordered": (_BICYCLES[0], _BICYCLES[1] | {"order": "hr"}),
    "stores": (None, {"target": "sales", "group": "store"}),
}
USUAL_PRACTICE = ("pooled_finetune", "trees", "support_mean")
TINY = {
    "outer": {"steps": 2, "validation_tasks": 4},
    "evaluation": {"tasks": 8, "baselines": ["support_mean"]},
}


def through_the_service(name: str, seeds: list[int], sizes: dict, folder: Path) -> None:
    (file, task), results, seconds = TABLES[name], [], []
    with local_service() as (url, _), stepsmith.Client(url) as client:
        for seed in seeds:
            began = time.perf_counter()
            dataset = client.upload(data_dir() / "tables" / file)["id"] if file else name
            spec = {"seed": seed, "task": {"kind": "table", "dataset": dataset, **task}, **sizes}
            job = client.wait(client.submit(spec))
            client.download(job, folder / f"{name}-{seed}.safetensors")
            seconds.append(time.perf_counter() - began)
            results.append(client.result(job))
    ours = fmean(each.learned.mean for each in results)
    rows = [["φ", f"{ours:.4f}", "", " ".join(f"{each.learned.mean:.4f}" for each in results)]]
    ratios = {}
    for runs in zip(*(each.baselines for each in results), strict=True):
        error, verdicts = fmean(each.mean for each in runs), Counter(x.verdict for x in runs)
        ratios[runs[0].name] = error / ours
        said = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        rows.append([runs[0].name, f"{error:.4f}", f"{error / ours:.2f}×", said])
    title = f"{name}, on {results[0].protocol.test_groups} new groups"
    print_table(title, ["", "Error", "Over φ's", "Seeds"], rows)
    lead = min(ratio for baseline, ratio in ratios.items() if baseline in USUAL_PRACTICE)
    print(f"\nThe best of {', '.join(USUAL_PRACTICE)} has {lead:.2f}× φ's error.")
    print("Seconds from upload to downloaded φ:", *(f"{each:.0f}" for each in seconds), flush=True)


def against_maml(name: str, seeds: list[int]) -> None:
    file, task = TABLES[name]
    dataset = str(data_dir() / "tables" / file) if file else name
    rate, errors = maml_errors({"task": {"kind": "table", "dataset": dataset, **task}}, seeds, -1.5)
    each = " ".join(f"{error:.4f}" for error in errors)
    print(f"{name}: MAML at the rate {rate:.2g} has an error of {fmean(errors):.4f} ({each})")


if __name__ == "__main__":
    parser = Parser(__doc__, ["stores", "--seeds", "0"])
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--maml", action="store_true", help="tune and test MAML instead")
    parser.add_argument("--keep", type=Path, help="a folder for the downloaded weights")
    args = parser.options()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.tables:
            if args.maml:
                against_maml(name, args.seeds)
            else:
                sizes = TINY if args.tiny else {}
                through_the_service(name, args.seeds, sizes, args.keep or Path(scratch))
