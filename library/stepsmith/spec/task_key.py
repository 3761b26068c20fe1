"""Which scores are of the same task, and so may be ranked together."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

SCORED_FIELDS = {
    "few_shot": ("dataset", "split", "ways", "shots", "queries"),
    "sinusoid": ("shots", "queries"),
}
"""The fields of `task` that make a validation or test episode.

The others change only how φ trains or what it sees of an image. `method.inner_steps` is part of
the method that is judged, and another `seed` draws other episodes of the same task.
"""


def task_key(spec: Mapping[str, Any], seeds: Sequence[int] | None = None) -> str:
    """Of a spec with its defaults filled in. With `seeds`, of the mean score over those seeds."""
    task = spec["task"]
    if task["kind"] == "optimizer":
        scored = _optimizer_task(spec, seeds or [spec["seed"]])
    else:
        scored = {name: task[name] for name in ("kind", *SCORED_FIELDS[task["kind"]])}
    return hashlib.sha256(json.dumps(scored, sort_keys=True).encode()).hexdigest()[:16]


def _optimizer_task(spec: Mapping[str, Any], seeds: Sequence[int]) -> dict[str, Any]:
    """An optimizer is scored on a few workloads, whose losses differ by orders of magnitude.

    The seed and every field of `task` decide which are drawn; `method.inner_steps` only repeats
    `task.horizon`. Tasks take turns over the workloads, so a number of tasks that ends in the
    middle of a round gives some workloads more weight.
    """
    counts = spec["outer"]["validation_tasks"], spec["evaluation"]["tasks"]
    uneven = [count if count % spec["task"]["workloads"] else None for count in counts]
    return {"task": spec["task"], "seeds": seeds, "uneven_counts": uneven}
