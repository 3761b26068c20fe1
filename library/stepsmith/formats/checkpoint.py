"""All that a run needs in order to go on, and its form on disk."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from stepsmith.core.arrays import NamedArrays
from stepsmith.formats import tensor_file

_KIND = "checkpoint"


class Best(NamedTuple):
    """The φ that has done best on validation."""

    step: int
    phi: NamedArrays
    merit: tuple[float, float]


class TrainingState(NamedTuple):
    """There is no random state: each step's randomness derives from the seed and the step."""

    step: int
    phi: NamedArrays
    outer_state: NamedArrays
    best: Best | None = None
    memories: tuple[NamedArrays, ...] = ()
    """The estimator's, for each place in the meta-batch."""
    evaluated: Mapping[str, NamedArrays] = {}
    """The finished items of the evaluation."""

    def to_bytes(self) -> bytes:
        groups = {
            "phi": self.phi,
            "outer": self.outer_state,
            "best": self.best.phi if self.best else {},
            **{f"memory{place}": memory for place, memory in enumerate(self.memories)},
            **{f"item{place}": item for place, item in enumerate(self.evaluated.values())},
        }
        tensors = {
            f"{group}/{name}": value
            for group, arrays in groups.items()
            for name, value in arrays.items()
        }
        best = self.best and {"step": self.best.step, "merit": self.best.merit}
        fields = {"step": self.step, "best": best, "memories": len(self.memories)}
        return tensor_file.encode(_KIND, tensors, fields | {"evaluated": list(self.evaluated)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "TrainingState":
        tensors, metadata = tensor_file.decode(_KIND, content)
        groups: dict[str, NamedArrays] = defaultdict(dict)
        for key, value in tensors.items():
            group, name = key.split("/", 1)
            groups[group][name] = value
        best = metadata["best"]
        best = best and Best(best["step"], groups["best"], tuple(best["merit"]))
        memories = tuple(groups[f"memory{place}"] for place in range(metadata["memories"]))
        keys = metadata.get("evaluated", [])  # 0.1.0 kept none.
        evaluated = {key: groups[f"item{place}"] for place, key in enumerate(keys)}
        return cls(metadata["step"], groups["phi"], groups["outer"], best, memories, evaluated)
