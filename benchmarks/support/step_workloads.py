"""The workloads on which stepsmith's outer step and PyTorch's are timed alike."""

import json
import statistics
from argparse import ArgumentParser, Namespace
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


def add_sizes(parser: ArgumentParser) -> None:
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--episodes", type=int, default=4, help="in a step")


def print_median(time_steps: Callable[[str, int, int], list[float]], sizes: Namespace) -> None:
    seconds = time_steps(sizes.workload, sizes.repeats + _WARM_UP_STEPS, sizes.episodes)
    speed = sizes.episodes / statistics.median(seconds[_WARM_UP_STEPS:])
    print(json.dumps({"workload": sizes.workload, "episodes_a_second": speed}))
