"""The disk space that reading a dataset takes, which can be many times its archive's size."""

import errno
import shutil

from stepsmith.core import paths
from stepsmith.data.images.viewing import LARGEST_SIDE, THUMBNAIL_SIDE

_COMPRESSED_SHARE = 0.5
"""Of a larger picture's raw bytes, for a usual photograph."""
_COPIES = 2


def stored_bytes(height: int, width: int, is_grey: bool) -> int:
    """An estimate, from an image's header."""
    thumbnail, larger = (min(height, x) * min(width, x) for x in (THUMBNAIL_SIDE, LARGEST_SIDE))
    pixels = thumbnail + (_COMPRESSED_SHARE * larger if larger > thumbnail else 0)
    return round(pixels * (1 if is_grey else 3))


def require_room(stored: int) -> None:
    """Before the images fill the disk, under any jobs that are running."""
    disk, needed = shutil.disk_usage(paths.home()), _COPIES * stored
    if disk.total and needed > disk.free:  # some network file systems report no size
        raise OSError(
            errno.ENOSPC,
            f"reading the images takes about {needed:,} bytes, and there is room for {disk.free:,}",
        )
