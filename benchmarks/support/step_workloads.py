"""The workloads on which stepsmith's outer step and PyTorch's are timed alike."""

import json
import statistics
from collections.abc import Callable

WAYS, QUERIES, FILTERS, HIDDEN = 5, 15, 32, 20
# image side, channels, shots, inner steps
WORKLOADS = {
    "omniglot-1shot": (28, 1, 1, 12),
    "omniglot-5shot": (28, 1, 5, 8),
    "imagenet-5shot": (84, 3, 5, 8),
}
TINY_ARGUMENTS = ["omniglot-5shot", "--repeats", "1"]
_WARM_UP_STEPS = 2


def print_median(
    time_steps: Callable[[str, int], list[float]], workload: str, repeats: int
) -> None:
    warm = time_steps(workload, repeats + _WARM_UP_STEPS)[_WARM_UP_STEPS:]
    print(json.dumps({"workload": workload, "median_seconds": statistics.median(warm)}))
