"""What a whole training step costs with `stepsmith.pretrained()`, against Adam, at batch 128.

    python benchmarks/optimizer_cost.py [--only Keras|PyTorch]

Keras runs the step that `fit` compiles, and PyTorch an eager one, each against its own Adam at its
defaults. The two optimizers take turns on random data, and the ratio is the median over the turns.
The first step includes building the optimizer, and in Keras compiling.
"""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from statistics import median

from step_cost.models import CHEAPEST, MODELS, random_batches
from support.markdown import print_table
from support.tiny import Parser

import stepsmith
from stepsmith.spec.tensor_lstm import Design

FRAMEWORKS = {"Keras": "step_cost.in_keras", "PyTorch": "step_cost.in_torch"}
WARM_UP, TURNS, TURN_STEPS = 32, 5, Design().review_every
"""φ reviews its tensors once or twice in each of these turns. Later in a run it is only once."""
PLANNED_STEPS = 1000
HEADINGS = ["Model", "Parameters", "Adam", "φ", "Time", "State", "Added to the first step"]


def seconds_each(step: Callable[[], None], count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - began) / count


def compared(name: str, adam, ours, tiny: bool) -> list[str]:
    both = (adam, ours)
    adams_first, our_first = (seconds_each(each.step, 1) for each in both)
    warm_up, count, steps = (1, 1, 1) if tiny else (WARM_UP, TURNS, TURN_STEPS)
    for each in both:
        seconds_each(each.step, warm_up)
    turns = [[seconds_each(each.step, steps) for each in both] for _ in range(count)]
    return [
        name,
        f"{ours.parameter_count():,}",
        *(f"{1e3 * median(each):.1f} ms" for each in zip(*turns, strict=True)),
        f"{median(phis / adams for adams, phis in turns):.2f}×",
        f"{ours.state_bytes() / adam.state_bytes():.3f}×",
        f"{our_first - adams_first:.2f} s",
    ]


def print_costs(framework: str, tiny: bool) -> None:
    trainer, phi = import_module(FRAMEWORKS[framework]).Trainer, stepsmith.pretrained()

    def rows():
        for name, model in MODELS.items():
            new = partial(trainer, model, random_batches(model, 1 if tiny else TURN_STEPS))
            adam, ours = new(), new(phi, PLANNED_STEPS)
            if tiny and name != CHEAPEST:  # Compiling takes seconds for each model.
                continue
            new().step()  # What the framework does once is not charged to whoever is first.
            yield compared(name, adam, ours, tiny)

    print_table(framework, HEADINGS, rows())


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=FRAMEWORKS, default=list(FRAMEWORKS))
    args = parser.options()
    for framework in args.only:
        # Each has a process of its own, so that their thread pools do not compete.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(print_costs, framework, args.tiny).result()
