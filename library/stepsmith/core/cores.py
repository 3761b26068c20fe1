"""How much work a machine does at once."""

import joblib

_MOST_ITEMS_AT_ONCE = 8


def usable_cores() -> int:
    """Of this process. A container's quota counts."""
    return int(joblib.cpu_count())


def items_at_once(cores: int) -> int:
    return min(cores, _MOST_ITEMS_AT_ONCE)
