"""What a spec can name: datasets, task families, and an earlier φ to start from."""

from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from stepsmith.data.catalog import BUILT_IN, STANDARD
from stepsmith.data.dataset import Dataset
from stepsmith.data.facts import DatasetFacts
from stepsmith.data.preprocessing import Preprocessing
from stepsmith.errors import InputError
from stepsmith.family import Family, installed_family

if TYPE_CHECKING:
    from stepsmith.weights import Weights

PRETRAINED = "pretrained"
PRETRAINED_PATH = Path(__file__).with_name("pretrained.safetensors")


class Resources:
    """What is built in or installed. The library adds local files, and the service its uploads.

    A name that is not found is an `InputError`.
    """

    @property
    def memory_bytes(self) -> int:
        """What a job may use."""
        return int(psutil.virtual_memory().total)

    def splits(self, name: str) -> dict[str, DatasetFacts]:
        return BUILT_IN.get(name) or {STANDARD: self._own_facts(name)}

    def dataset(self, name: str, split: str, preprocessing: Preprocessing) -> Dataset:
        if name not in BUILT_IN:
            return self._own_dataset(name, preprocessing)
        from stepsmith.data.built_in import load_dataset  # scikit-learn is slow to import

        return load_dataset(name, split, preprocessing)

    def weights(self, name: str) -> "Weights":
        if name == PRETRAINED:
            from stepsmith.weights import Weights  # which needs the spec, which needs this

            return Weights.read(PRETRAINED_PATH)
        return self._own_weights(name)

    def family(self, name: str) -> Family:
        return installed_family(name)

    def _own_facts(self, name: str) -> DatasetFacts:
        raise self._no_dataset(name, "")

    def _own_weights(self, name: str) -> "Weights":
        raise InputError(f"there are no weights {name[:64]!r}")

    def _own_dataset(self, name: str, preprocessing: Preprocessing) -> Dataset:
        raise self._no_dataset(name, "")

    def _no_dataset(self, name: str, otherwise: str) -> InputError:
        return InputError(
            f"{name[:200]!r} is not a dataset; there are {', '.join(BUILT_IN)}{otherwise}"
        )
