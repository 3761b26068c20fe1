"""Which scores are of the same task, and so may be ranked together."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from stepsmith.kinds import recipe_for


def task_key(spec: Mapping[str, Any], seeds: Sequence[int] | None = None) -> str:
    """Of a spec with its defaults filled in. With `seeds`, of the mean score over those seeds."""
    scored = recipe_for(spec["task"]["kind"]).scored(spec, seeds or [spec["seed"]])
    return hashlib.sha256(json.dumps(scored, sort_keys=True).encode()).hexdigest()[:16]
