"""Which of a job's images have their features, and which ones it should compute next.

Jobs that run at once divide the work through the store. A job writes a claim before it computes a
batch, and the others leave those images until last. A claim is no lock: the others wait for it
only twice as long as a batch takes them, so a dead or frozen job holds up nobody.
"""

import logging
import random
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stepsmith.errors import WeightsError
from stepsmith.formats.feature_file import (
    CLAIM,
    FEATURES,
    MOST_IMAGES,
    FeatureArray,
    features_from_bytes,
    features_to_bytes,
    name_for,
    tag_of,
    tags_in,
)
from stepsmith.resources.feature_store import FeatureStore

log = logging.getLogger(__name__)

_READS_AT_ONCE = 10
"""As many as the S3 client has connections."""
_PATIENCE_IN_BATCHES = 2


class Ledger:
    """It begins with all that the store holds of these images. Any thread may use it."""

    def __init__(self, store: FeatureStore, keys: Sequence[str]) -> None:
        self._store = store
        self._tag_of = {key: tag_of(key) for key in keys}
        self._tags = set(self._tag_of.values())
        self._untaken = dict.fromkeys(keys)
        self._first_seen: dict[str, float] = {}
        self._claims: list[str] = []
        self._batch_seconds = 0.0
        self._lock = threading.Lock()
        self.found: dict[str, FeatureArray] = {}
        self.added = 0
        """How many of those this job computed."""
        self._look()

    @property
    def images(self) -> int:
        return len(self._tag_of)

    @property
    def has_work_left(self) -> bool:
        """Whether there are images that have no features, and that this job has not taken."""
        return bool(self._untaken)

    @contextmanager
    def batch(self) -> Iterator[list[str]]:
        """The keys to compute now. There are none while only other jobs' are worth waiting for."""
        if not (keys := self._take()):
            yield []
            return
        claim, began = name_for(keys, CLAIM), time.monotonic()
        self._store.write(claim, b"")
        try:
            yield keys
        finally:
            self._store.remove(claim)
        self._batch_seconds = time.monotonic() - began

    def add(self, by_key: Mapping[str, FeatureArray]) -> None:
        name = name_for(list(by_key), FEATURES)
        self._first_seen[name] = time.monotonic()  # It need not be read back.
        self._store.write(name, features_to_bytes(by_key))
        with self._lock:
            self._note(by_key)
            self.added += len(by_key)

    def remove_spent_claims(self) -> None:
        """Once all features are found. Killed jobs leave their claims behind."""
        for claim in self._claims:
            if tags_in(claim) <= self._tags:
                self._store.remove(claim)

    def _take(self) -> list[str]:
        with self._lock:
            self._look()
            long_ago = time.monotonic() - _PATIENCE_IN_BATCHES * self._batch_seconds
            recent = [claim for claim in self._claims if self._first_seen[claim] > long_ago]
            if not (free := self._untaken_outside(self._claims) or self._untaken_outside(recent)):
                return []
            # At random, or jobs that look at the same moment would take the same batch.
            first = random.SystemRandom().randrange(0, len(free), MOST_IMAGES)
            keys = free[first : first + MOST_IMAGES]
            for key in keys:
                del self._untaken[key]
            return keys

    def _untaken_outside(self, claims: Sequence[str]) -> list[str]:
        claimed = {tag for claim in claims for tag in tags_in(claim)}
        return [key for key in self._untaken if self._tag_of[key] not in claimed]

    def _look(self) -> None:
        names = sorted(self._store.names())
        new = [name for name in names if name not in self._first_seen]
        self._first_seen |= dict.fromkeys(new, time.monotonic())
        self._claims = [name for name in names if name.endswith(CLAIM)]
        useful = [name for name in new if name.endswith(FEATURES) and tags_in(name) & self._tags]
        with ThreadPoolExecutor(_READS_AT_ONCE, "features") as readers:
            for by_key in readers.map(self._read, useful):
                self._note(by_key)

    def _read(self, name: str) -> dict[str, FeatureArray]:
        try:
            if (content := self._store.read(name)) is not None:
                return features_from_bytes(content)
        except WeightsError as error:
            log.warning("A file of features %s. Its images are computed again", error)
            self._store.remove(name)
        del self._first_seen[name]  # Another job may write it anew.
        return {}

    def _note(self, by_key: Mapping[str, FeatureArray]) -> None:
        for key, features in by_key.items():
            if key in self._tag_of:
                self.found.setdefault(key, features)
                self._untaken.pop(key, None)
