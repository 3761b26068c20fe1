"""Loading large libraries without the garbage collector searching them again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_for_good() -> Iterator[None]:
    """What is imported here stays until the process ends, so no collection need look at it.

    This saves a sixth of the time that TensorFlow takes to load. It is only for stepsmith's own
    processes, because garbage from before the block is never freed.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
