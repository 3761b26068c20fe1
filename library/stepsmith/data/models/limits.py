"""The largest model that is accepted."""

from stepsmith.core.arrays import FLOAT_BYTES
from stepsmith.errors import TooLargeError

MAX_CONFIG_BYTES = 4 * 2**20
MAX_JSON_DEPTH = 64
MAX_NESTING = 8
"""Models within models."""
MAX_NESTED_BYTES = 2 * MAX_CONFIG_BYTES
MAX_CALLS = 1000
"""Of layers and operations. A shared layer counts each time it is used."""
MAX_RANK = 6
MAX_UNROLLED_STEPS = 256
MAX_PARAMETERS = 50_000_000
MAX_FLOATS_PER_EXAMPLE = 250_000_000
MAX_FILE_BYTES = FLOAT_BYTES * MAX_PARAMETERS + 3 * MAX_CONFIG_BYTES
"""The configuration grows when it is quoted in the file's header."""


def check_limit(found: int, most: int, what: str) -> None:
    if found > most:
        raise TooLargeError(f"a model may have at most {most:,} {what}, and this one has more")


def check_file_size(size: int) -> None:
    check_limit(size, MAX_FILE_BYTES, "bytes")
