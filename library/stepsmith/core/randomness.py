"""All randomness derives from (seed, purpose, index), so any step can be repeated exactly."""

import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_seeding = threading.RLock()


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


@contextmanager
def python_seeded(seed: int) -> Iterator[None]:
    """Keras's layers draw their seeds from Python's own generator, which is restored afterwards."""
    with _seeding:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)
