"""What a spec can name: datasets, task families, and an earlier φ to start from."""

from pathlib import Path

import psutil

from stepsmith.core.cores import usable_cores
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.data.images.dataset import Dataset
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.resources.families import Family, installed_family

PRETRAINED = "pretrained"
PRETRAINED_PATH = Path(__file__).parents[1] / "pretrained.safetensors"
PRETRAINED_V1_PATH = PRETRAINED_PATH.with_name("pretrained_v1.safetensors")
"""The φ that 0.1.0 shipped. That release's optimizer states need it, as they hold none."""


class Resources:
    """What is built in or installed. The library adds local files, and the service its uploads.

    A name that is not found is an `InputError`.
    """

    must_finish = False
    """A job that 0.1.0 began is not refused for having too few unseen images."""

    @property
    def cores(self) -> int:
        """Of the machine that a job runs on."""
        return usable_cores()

    @property
    def memory_bytes(self) -> int:
        """What a job may use."""
        return int(psutil.virtual_memory().total)

    def splits(self, name: str) -> dict[str, DatasetFacts]:
        return BUILT_IN.get(name) or {STANDARD: self._own_facts(name)}

    def dataset(self, name: str, split: str, preprocessing: Preprocessing) -> Dataset:
        if name not in BUILT_IN:
            return self._own_dataset(name, preprocessing)
        from stepsmith.data.images.built_in import load_dataset  # scikit-learn is slow to import

        return load_dataset(name, split, preprocessing)

    def weights(self, name: str) -> Weights:
        if name == PRETRAINED:
            return Weights.read(PRETRAINED_PATH)
        return self._own_weights(name)

    def family(self, name: str) -> Family:
        return installed_family(name)

    def _own_facts(self, name: str) -> DatasetFacts:
        raise self._no_dataset(name, "")

    def _own_weights(self, name: str) -> Weights:
        raise InputError(f"there are no weights {name[:64]!r}")

    def _own_dataset(self, name: str, preprocessing: Preprocessing) -> Dataset:
        raise self._no_dataset(name, "")

    def _no_dataset(self, name: str, otherwise: str) -> InputError:
        return InputError(
            f"{name[:200]!r} is not a dataset; there are {', '.join(BUILT_IN)}{otherwise}"
        )
