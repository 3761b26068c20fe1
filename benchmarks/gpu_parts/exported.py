"""The file in which an XLA program travels to the GPU's host."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np


class Exported(NamedTuple):
    name: str
    tf32: str
    """StableHLO, as TensorFlow writes it by default."""
    float32: str
    """The same with TF32 turned off, so that products ask for the highest precision."""
    judged: list[int]
    """The places of the outputs that make up the main result: φ's gradient, or trained weights."""
    expected: np.ndarray
    """That result from the plain graph on the CPU, as one vector."""
    sensitivity: float
    """How far that result moves if the inputs change in their last bit."""
    inputs: list[np.ndarray]

    def save(self, path: Path) -> None:
        fields = self._asdict()
        np.savez_compressed(path, *fields.pop("inputs"), **fields)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        expected = arrays.pop("expected")
        fields = {name: arrays.pop(name).tolist() for name in cls._fields if name in arrays}
        inputs = [arrays[f"arr_{n}"] for n in range(len(arrays))]
        return cls(**fields, expected=expected, inputs=inputs)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(each) for each in arrays])


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def allowed_error(sensitivity: float) -> float:
    """In float32. Where a last bit moves the result far, any two implementations differ as much."""
    return max(1e-4, 10 * sensitivity)
