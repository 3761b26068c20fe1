"""Features a second, and the time to the first features, against `transformers` on PyTorch.

    python benchmarks/backbone_speed.py    # needs `make .venv/.torch`

Both read the same blocks from the same random pixels, in float32, on all cores of the CPU. PyTorch
first tries each attention, batch size and use of threads, and keeps its fastest. Each framework has
its own process, and their rounds alternate.
"""

import itertools
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
from support.markdown import print_table
from support.tiny import Parser

from stepsmith.backbones.download import checked_content
from stepsmith.core.cores import usable_cores
from stepsmith.spec.backbones import BACKBONES

ATTENTIONS, BATCHES = ("sdpa", "eager"), (1, 4, 8)


class Setting(NamedTuple):
    batch: int
    callers: int = 1
    attention: str | None = None
    """Of `transformers`. Without one, this is stepsmith."""

    def __str__(self) -> str:
        who = f"`transformers`, {self.attention}, batches of {self.batch}"
        callers = "one thread" if self.callers == 1 else f"{self.callers} threads"
        return f"{who if self.attention else 'stepsmith'}, called from {callers}"


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    features: np.ndarray


def extractor_for(setting: Setting, name: str, side: int):
    if not setting.attention:
        from stepsmith.backbones.dinov2 import extractor

        return extractor(name, side)
    import torch
    from support.dinov2_in_torch import extractor_in_torch

    extract, threads = extractor_in_torch(name, setting.attention), usable_cores()

    def on_its_share_of_cores(pixels: np.ndarray) -> np.ndarray:
        torch.set_num_threads(threads // setting.callers)
        return extract(pixels)

    return on_its_share_of_cores


def timed(setting: Setting, name: str, pixels: np.ndarray) -> Timing:
    extract = extractor_for(setting, name, pixels.shape[1])
    batches = np.split(pixels, range(setting.batch, len(pixels), setting.batch))
    began, cpu_began = time.perf_counter(), time.process_time()
    features = np.concatenate(list(threads(setting.callers).map(extract, batches)))
    return Timing(time.perf_counter() - began, time.process_time() - cpu_began, features)


threads = cache(ThreadPoolExecutor)


def main() -> None:
    parser = Parser(__doc__, ["--side", "28", "--rounds", "1"])
    parser.add_argument("--name", choices=BACKBONES, default="dinov2-small")
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.options()
    name, side, cores = options.name, options.side, usable_cores()
    count = 2 if options.tiny else max(BATCHES) * cores
    pixels = np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    checked_content(name)  # A download is not timed.

    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as theirs:

        def run(setting: Setting, images: np.ndarray = pixels) -> Timing:
            process = theirs if setting.attention else ours
            return process.submit(timed, setting, name, images).result()

        def start(setting: Setting) -> float:
            began = time.perf_counter()
            run(setting, pixels[:5])
            return time.perf_counter() - began

        starts = {"stepsmith": start(Setting(5)), "`transformers`": start(Setting(5, 1, "sdpa"))}
        callers = sorted({1, cores}, reverse=True)
        tried = itertools.starmap(Setting, itertools.product(BATCHES, callers, ATTENTIONS))
        rival = next(tried) if options.tiny else min(tried, key=lambda each: run(each).seconds)
        settings = [*(Setting(1, each) for each in callers), rival]
        rounds = [{each: run(each) for each in settings} for _ in range(options.rounds)]

    def row(setting: Setting) -> list[str]:
        seconds = statistics.median(each[setting].seconds for each in rounds)
        cpu_seconds = statistics.median(each[setting].cpu_seconds for each in rounds)
        ratio = statistics.median(each[rival].seconds / each[setting].seconds for each in rounds)
        cpu_time = f"{1000 * cpu_seconds / count:.0f} ms"
        return [str(setting), f"{count / seconds:.1f}", cpu_time, f"{ratio:.2f}×"]

    print_table(
        f"{name} at {side} pixels on {cores} cores; medians of {options.rounds} rounds",
        ["Implementation", "Images a second", "CPU time an image", "Ratio"],
        map(row, settings),
    )
    print_table(
        "From the start of a process to the features of five images",
        ["Implementation", "Time"],
        ([who, f"{seconds:.1f} s"] for who, seconds in starts.items()),
    )
    difference = np.abs(rounds[0][settings[0]].features - rounds[0][rival].features).max()
    print(f"\nThe features differ by at most {difference:.1e}.")


if __name__ == "__main__":
    main()
