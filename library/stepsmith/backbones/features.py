"""A backbone's features of a dataset's images. Each is computed once, and kept for later jobs."""

import hashlib
import json
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

import numpy as np

from stepsmith.backbones.dinov2 import extractor
from stepsmith.backbones.download import fetch
from stepsmith.backbones.ledger import Ledger
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.cores import items_at_once
from stepsmith.core.executor import Executor, Work
from stepsmith.core.progress import OnProgress
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.formats.feature_file import MOST_IMAGES, FeatureArray
from stepsmith.resources.base import Resources
from stepsmith.spec.backbones import BACKBONES

log = logging.getLogger(__name__)

METHOD_VERSION = 1
"""Raise it with any change to how a stored picture becomes its features."""
_IMAGES_IN_AN_ITEM = 4
"""Few, because a job can stop only between items."""
_POLL_SECONDS = 0.5
_MOST_LANES = 16


class Wanted(NamedTuple):
    dataset: str
    split: str
    keys: Collection[str]
    """Any of the dataset's `ImageClass.keys`, in any order."""


class _Source(NamedTuple):
    dataset: str
    split: str
    ledger: Ledger


class Features:
    def __init__(
        self,
        resources: Resources,
        backbone_name: str,
        preprocessing: Preprocessing,
        workers: int = 1,
    ) -> None:
        self._workers = workers
        self._resources, self._name, self._preprocessing = resources, backbone_name, preprocessing
        self.work: Work = {"features": self._compute}

    def of(
        self, executor: Executor, wanted: Sequence[Wanted], on_progress: OnProgress
    ) -> list[FeatureArray]:
        """[len(keys), *feature_shape] for each, with the same bits whether computed or read.

        `executor` must have `work`. `on_progress` is called only if there is something to compute,
        from one thread at a time, and also as the backbone downloads. If it raises, the features
        that are finished are kept.
        """
        keys_in = defaultdict[tuple[str, str], list[str]](list)
        for dataset, split, keys in wanted:
            keys_in[dataset, split] += map(str, keys)
        ledgers = {
            (dataset, split): Ledger(self._resources.feature_store(dataset, self._method), keys)
            for (dataset, split), keys in keys_in.items()
        }
        sources = [_Source(*where, ledger) for where, ledger in ledgers.items()]
        computing = _Computing(executor, sources, on_progress)
        log.info("Found saved features of %d of %d images", *computing.count())
        if any(ledger.has_work_left for ledger in ledgers.values()):
            computing.report()
            fetch(self._name, computing.report)
            extractor(self._name, self._preprocessing.height)  # Or loading would skew the pace.
            computing.run(lanes_for(self._resources.cores, self._workers))
        for ledger in ledgers.values():
            ledger.remove_spent_claims()
        shape = BACKBONES[self._name].feature_shape
        rows = ([ledgers[x.dataset, x.split].found[key] for key in x.keys] for x in wanted)
        return [np.array(each, np.float16).reshape(-1, *shape) for each in rows]

    @property
    def _method(self) -> str:
        """Names all that features depend on, other than the image."""
        backbone = BACKBONES[self._name]
        fitting = self._preprocessing.model_dump(exclude={"invert", "array_max"})
        facts = [METHOD_VERSION, backbone.sha256, backbone.read_blocks, fitting]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        return f"{self._name}-{self._preprocessing.height}px-{digest[:12]}"

    def _compute(self, phi: NamedArrays, dataset: str, split: str, keys: list[str]) -> NamedArrays:
        pixels = self._resources.pictures(dataset, split, keys, self._preprocessing)
        features = extractor(self._name, self._preprocessing.height)(pixels)
        return {"features": features.astype(np.float16)}


def lanes_for(cores: int, workers: int = 1) -> int:
    """Enough batches at once to keep the cores busy, and one to spare."""
    images = workers * items_at_once(cores) * _IMAGES_IN_AN_ITEM
    return min(1 + math.ceil(images / MOST_IMAGES), _MOST_LANES)


class _Computing:
    """Several lanes each take a batch, have the executor compute it, and save it.

    So the executor has the items of one lane to go on with, while another waits for the store.
    """

    def __init__(
        self, executor: Executor, sources: Sequence[_Source], on_progress: OnProgress
    ) -> None:
        self._executor, self._sources, self._on_progress = executor, sources, on_progress
        self._reporting, self._ending = threading.Lock(), threading.Event()
        self._found_at_first = self._found = self.count()[0]
        self._began = 0.0
        self._seconds_left: float | None = None

    def count(self) -> tuple[int, int]:
        """Of the images that have features, and of all. Those that other jobs compute count."""
        ledgers = [source.ledger for source in self._sources]
        return sum(len(x.found) for x in ledgers), sum(x.images for x in ledgers)

    def report(self) -> None:
        with self._reporting:
            found, images = self.count()
            if found > self._found:
                pace = (time.monotonic() - self._began) / (found - self._found_at_first)
                self._found, self._seconds_left = found, pace * (images - found)
            self._on_progress(found / images, self._seconds_left)

    def run(self, lanes: int) -> None:
        self._began = time.monotonic()
        with ThreadPoolExecutor(lanes, "features") as pool:
            try:
                for lane in as_completed([pool.submit(self._lane) for _ in range(lanes)]):
                    lane.result()
            finally:
                self._ending.set()
        computed = sum(source.ledger.added for source in self._sources)
        log.info("Computed %d images' features in %.0f s", computed, time.monotonic() - self._began)

    def _lane(self) -> None:
        for source in self._sources:
            while source.ledger.has_work_left and not self._ending.is_set():
                with source.ledger.batch() as keys:
                    if keys:
                        self._compute_and_save(source, keys)
                    elif source.ledger.has_work_left:
                        self._ending.wait(_POLL_SECONDS)
                self.report()

    def _compute_and_save(self, source: _Source, keys: list[str]) -> None:
        step, where = _IMAGES_IN_AN_ITEM, {"dataset": source.dataset, "split": source.split}
        items = [{**where, "keys": keys[at : at + step]} for at in range(0, len(keys), step)]
        rows: list[FeatureArray] = []
        try:
            for result in self._executor.map("features", {}, items):
                rows.extend(result["features"])
                if self._ending.is_set():
                    return
                self.report()
        finally:
            if rows:
                source.ledger.add(dict(zip(keys, rows, strict=False)))
