"""The real backbone on tiny pictures, with a record of what it was asked to compute."""

import json

from stepsmith.backbones.features import Features, Wanted
from stepsmith.core.executor import Threads
from stepsmith.data.images.catalog import STANDARD
from stepsmith.data.images.preprocessing import Preprocessing
from tests.support.images import encoded, smooth

BACKBONE = "dinov2-small"
TINY = Preprocessing(height=28, width=28, channels=3)


def photographs(count, classes=6):
    return {f"class{n % classes}/{n}.png": encoded(smooth(n)) for n in range(count)}


def keys_of(resources, dataset):
    parts = resources.dataset(dataset, STANDARD, TINY).parts
    return sorted(key for classes in parts.values() for each in classes for key in each.keys)


class Asker:
    """What one job does to get its features."""

    def __init__(self, resources, dataset, preprocessing=TINY, before_each=lambda: None):
        self._features, self._dataset = Features(resources, BACKBONE, preprocessing), dataset
        self._executor = Threads({"features": self.compute}, ["/CPU:0"], before_each)
        self.computed, self.progress = [], []

    def of(self, *lists_of_keys):
        wanted = [Wanted(self._dataset, STANDARD, keys) for keys in lists_of_keys]
        return self._features.of(self, wanted, lambda *now: self.progress.append(now))

    def map(self, name, phi, items):
        return self._executor.map(name, phi, items)

    def compute(self, phi, **item):
        result = self._features.work["features"](phi, **json.loads(json.dumps(item)))
        self.computed += item["keys"]
        return result
