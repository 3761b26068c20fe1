"""Generated inputs, small and large, on which nothing else is measured or tuned."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from PIL import Image

_READINGS = """
    SELECT 'pump ' || i // {each} AS pump, DATE '2024-01-01' + (i % {each})::INTEGER AS day,
        ['oil', 'water', 'brine'][1 + (hash(i, 1) % 3)::INTEGER] AS fluid,
        hash(i, 2) % 3000 AS speed, (hash(i, 3) % 900) / 10 AS heat,
        round(speed * (1 + (hash(i // {each}) % 100) / 50) - 9 * heat + hash(i, 4) % 200, 1) AS flow
    FROM range({first} * {each}, ({first} + {groups}) * {each}) AS rows(i)"""


class Case(NamedTuple):
    """`support` and `new` are for `adapt` and `predict`."""

    spec: dict[str, Any]
    data: Path | None = None
    support: Path | None = None
    new: Path | None = None

    def on(self, dataset: object) -> dict[str, Any]:
        named = {"dataset": str(dataset)} if self.data else {}
        return self.spec | {"task": self.spec["task"] | named, "outer": {"steps": 2}}


def table(folder: Path, groups: int, rows_of_each: int, new_groups: int) -> Case:
    def written(name: str, first: int, groups: int, each: int) -> Path:
        rows = _READINGS.format(first=first, groups=groups, each=each)
        duckdb.execute(f"COPY ({rows}) TO '{folder / name}'")
        return folder / name

    return Case(
        {"task": {"kind": "table", "target": "flow", "group": "pump"}},
        written("all.csv", 0, groups, rows_of_each),
        written("few.csv", groups, new_groups, 10),
        written("new.csv", groups, new_groups, 50),
    )


def images(folder: Path, classes: int, each: int, new_classes: int, are_photos: bool) -> Case:
    """A class is a coarse random pattern. Five of a new one are known, and `each` are not."""
    rng = np.random.default_rng(0)
    shape, size, ending = (
        ((6, 8, 3), (640, 480), "jpg") if are_photos else ((6, 6), (32, 32), "png")
    )
    patterns = rng.normal(0, 1, (classes + new_classes, *shape))

    def written(name: str, labels: range, count: int) -> Path:
        for label in labels:
            (folder / name / f"class{label}").mkdir(parents=True)
            for number in range(count):
                coarse = 128 + 40 * (patterns[label] + rng.normal(0, 1, shape))
                picture = Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize(size)
                picture.save(folder / name / f"class{label}" / f"{number}.{ending}")
        return folder / name

    new = range(classes, classes + new_classes)
    return Case(
        {"task": {"kind": "few_shot"}},
        written("all", range(classes), each),
        written("few", new, 5),
        written("new", new, each),
    )


def optimizer(folder: Path, workloads: int) -> Case:
    sizes = {"tasks": 2 * workloads, "long_tasks": 0}
    return Case(
        {"seed": 5, "task": {"kind": "optimizer", "workloads": workloads}, "evaluation": sizes}
    )


drawings, photographs = (partial(images, are_photos=flag) for flag in (False, True))
CASES: dict[str, Callable[[Path], Case]] = {
    "600 rows": lambda folder: table(folder, 30, 20, 1),
    "1,000,000 rows": lambda folder: table(folder, 10_000, 100, 10_000),
    "400 drawings": lambda folder: drawings(folder, 20, 20, 2),
    "20,000 drawings": lambda folder: drawings(folder, 400, 50, 100),
    "60 photographs": lambda folder: photographs(folder, 6, 10, 2),
    "400 photographs": lambda folder: photographs(folder, 20, 20, 10),
    "1 workload": lambda folder: optimizer(folder, 1),
    "2 workloads": lambda folder: optimizer(folder, 2),
}
