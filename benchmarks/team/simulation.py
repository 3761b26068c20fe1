"""A simulation of one job on many workers, whose items sleep instead of computing.

    python -m benchmarks.team.simulation

The leader, the helpers, their messages and Redis are the real ones. Each worker has one lane, and
each step has two items for each. An item takes a φ and returns a gradient of the same size. The
helpers are threads, 16 to a process, and share this machine's cores with the leader and Redis.
"""

import multiprocessing
import os
import threading
import time
from functools import partial

import numpy as np

from benchmarks.support.markdown import print_table
from benchmarks.support.tiny import Parser
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.mail import Mail
from stepsmith_worker.team.helper import Helper
from tests.support import servers
from tests.support.waiting import wait_until

CASES = [(32, 1.0, 2_000), (32, 1.0, 250_000), (32, 0.1, 2_000), (128, 1.0, 2_000)]
CASES += [(256, 1.0, 2_000), (256, 0.1, 2_000)]
"""Workers, the seconds of an item, and the numbers in φ."""
HELPERS_IN_A_PROCESS = 16


def sleep(phi: dict, seconds: float) -> dict:
    time.sleep(seconds)
    return phi


def help_as(names: list[str], url: str) -> None:
    def do(_: str, phi: dict, item: dict) -> dict:
        return sleep(phi, **item)

    for name in names:
        helper = Helper(Mail(Doorbell(url), "simulated", 1), name, do, 1, "alike")
        threading.Thread(target=helper.serve, args=[threading.Event()], daemon=True).start()
    multiprocessing.parent_process().join()


def simulated(workers: int, seconds: float, size: int, steps: int) -> list[str]:
    from stepsmith.core.executor import Threads  # The helpers do without TensorFlow.
    from stepsmith_worker.team.leader import Leader

    names, spawn = [str(n) for n in range(workers - 1)], multiprocessing.get_context("spawn")
    executor, rng = Threads({"sleep": sleep}, ["/CPU:0"]), np.random.default_rng(0)
    with servers.Redis() as redis:
        start = partial(spawn.Process, target=help_as, daemon=True)
        shares = range(0, len(names), HELPERS_IN_A_PROCESS)
        hosts = [start(args=[names[n : n + HELPERS_IN_A_PROCESS], redis.url]) for n in shares]
        leader = Leader(Mail(Doorbell(redis.url), "simulated", 1), executor, "alike", (), int)
        with leader.leading():
            for host in hosts:
                host.start()
            wait_until(lambda: executor.board.lanes == workers)

            def clocks() -> np.ndarray:
                in_redis = sum(redis.process.cpu_times()[:2])
                return np.array([time.perf_counter(), time.process_time(), in_redis])

            began, items = clocks(), [{"seconds": seconds}] * (2 * workers)
            for _ in range(steps):
                phi = {"w": rng.random(size, np.float32)}
                for result in executor.map("sleep", phi, items):
                    assert np.array_equal(result["w"], phi["w"])
            wall, *for_an_item = (clocks() - began) / [1, *[steps * len(items)] * 2]
        for host in hosts:
            host.kill()
    cells = [str(workers), f"{seconds:g} s", f"{size:,}", f"{2 * steps * seconds / wall:.0%}"]
    return [*cells, *(f"{1000 * each:.2f} ms" for each in for_an_item)]


if __name__ == "__main__":
    is_tiny = Parser(__doc__).options().tiny
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    rows = [simulated(3, 0.1, 10, 1)] if is_tiny else [simulated(*case, 5) for case in CASES]
    headings = ["Workers", "An item", "Numbers in φ", "Efficiency"]
    print_table("A simulation", [*headings, "Leader's CPU for an item", "Redis's"], rows)
