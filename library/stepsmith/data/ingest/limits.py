"""How large a dataset may be. miniImageNet, for scale, is 60,000 images in 3 GB."""

from dataclasses import dataclass

from stepsmith.errors import TooLargeError

MAX_UPLOAD_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_ARRAY_BYTES = 4 * 2**30
"""An `.npz` is read whole."""
MAX_ENTRIES = 500_000
MAX_TOTAL_PIXELS = 100 * 10**9
MAX_FILE_BYTES = 256 * 2**20
MAX_PATH_LENGTH = 1000


@dataclass
class Tally:
    entries: int = 0
    unpacked_bytes: int = 0
    pixels: int = 0

    def add(self, entries: int = 0, unpacked_bytes: int = 0, pixels: int = 0) -> None:
        self.entries += entries
        self.unpacked_bytes += unpacked_bytes
        self.pixels += pixels
        refuse_above(MAX_ENTRIES, self.entries, "entries")
        refuse_above(MAX_UNPACKED_BYTES, self.unpacked_bytes, "bytes when unpacked")
        refuse_above(MAX_TOTAL_PIXELS, self.pixels, "pixels")


def refuse_above(limit: int, amount: int, unit: str) -> None:
    if amount > limit:
        raise TooLargeError(f"the dataset has more than {limit:,} {unit}")
