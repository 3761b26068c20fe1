"""Tune the constants of the untrained `tensor_lstm` on the development suite. It needs JAX.

    .venv/jax/bin/python benchmarks/tune_design.py [--rounds N] [--pairs N]

Evolution strategies move the constants from their present values. A trial's score is its lead over
tuned Adam, in doublings of Adam's steps, and a small lead weighs more than a large one. Each round
prints the constants, which belong in `spec/tensor_lstm.py`. With `--rounds 0` it only scores them.
"""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from support.tiny import Parser

from stepsmith.spec.tensor_lstm import Design

os.environ["KERAS_BACKEND"] = "jax"

FACTORS = {
    **dict.fromkeys(["size", "vector_size", "table_size", "open_factor"], 0.3),
    **dict.fromkeys(["momentum_rate", "vector_momentum_rate"], 0.3),
    **dict.fromkeys(["square_rate", "least_direction", "decay", "table_decay"], 0.5),
    **dict.fromkeys(["warm_up", "open_warm_up", "open_half_life"], 0.5),
    "basis_rate": 0.25,
    "deflation_power": 0.1,
    "fall_power": 0.2,
}
TERMS = {f"{name}_power": 0.12 for name in ("width", "depth", "length", "use", "open")}
"""The spread of the noise: on the logarithm of each of `FACTORS`, and on each of `TERMS`."""
SPREADS = np.array([*FACTORS.values(), *TERMS.values()])
RATE, LARGEST_VOTE, SEEDS = 0.35, 0.6, 2


def constants_at(start: dict, moves: np.ndarray) -> dict[str, np.ndarray]:
    """`moves` are [members, constants], in spreads."""
    columns = dict(zip([*FACTORS, *TERMS], (moves * SPREADS).astype("float32").T, strict=True))
    return {k: start[k] * np.exp(x) if k in FACTORS else start[k] + x for k, x in columns.items()}


@cache
def trials_on(name: str):
    from optimizer_tasks import development, trials

    return trials.Trials(next(task for task in development.TASKS if task.name == name))


def leads(name: str, start: dict, moves: np.ndarray, seed: int, scale: float) -> dict:
    """By trial. `moves` has a first axis for as many trials as a task can have."""
    trials = trials_on(name)
    return {
        trial: trials.doublings(constants_at(start, each), trial, seed)
        for trial, each in zip(trials.usual(scale), moves, strict=False)
    }


def utility(lead: np.ndarray) -> np.ndarray:
    return -2 * np.exp(-np.maximum(lead, -1) / 2) + np.minimum(lead + 1, 0) * np.exp(0.5)


def task_names() -> list[str]:
    from optimizer_tasks import development

    return [task.name for task in development.TASKS]


def main() -> None:
    parser = Parser(
        __doc__, ["--rounds", "1", "--tasks", "Friedman", "--scale", "0.02", "--processes", "1"]
    )
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--pairs", type=int, default=1, help="for each trial, in each round")
    parser.add_argument("--tasks", nargs="+", default=[""], help="the starts of their names")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the runs' lengths")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--start", type=json.loads, default={}, help="constants, as JSON")
    args = parser.options()
    context, rng = multiprocessing.get_context("spawn"), np.random.default_rng(0)
    # A task stays in one process, which keeps what it has compiled.
    pools = [ProcessPoolExecutor(1, context) for _ in range(args.processes)]
    names = [x for x in pools[0].submit(task_names).result() if x.startswith(tuple(args.tasks))]
    start = Design(**args.start).model_dump()

    def played(moves: np.ndarray, seed: int) -> list[dict]:
        futures = [
            pools[n % len(pools)].submit(leads, name, start, moves[n], seed, args.scale)
            for n, name in enumerate(names)
        ]
        return [future.result() for future in futures]

    centre, momentum, square = np.zeros((3, len(SPREADS)))
    shape = len(names), 4, args.pairs, len(SPREADS)
    for number in range(1, args.rounds + 1):
        noise = rng.normal(size=shape)
        found = played(centre + np.concatenate([noise, -noise], 2), number % SEEDS)
        gradient = np.zeros_like(centre)
        for task_noise, task in zip(noise, found, strict=True):
            for each, lead in zip(task_noise, task.values(), strict=False):
                up, down = np.split(utility(lead), 2)
                gradient += np.clip(up - down, -LARGEST_VOTE, LARGEST_VOTE) @ each
        momentum, square = 0.5 * (momentum + gradient), square + (gradient**2 - square) / number
        centre += RATE * (1 - (number - 1) / args.rounds) * momentum / np.sqrt(square + 1e-12)
        constants = {k: float(f"{x[0]:.3g}") for k, x in constants_at(start, centre[None]).items()}
        median = np.median([lead for task in found for lead in task.values()])
        print(f"Round {number}, median lead {median:.2f}:", json.dumps(constants), flush=True)
    found = played(np.broadcast_to(centre, (*shape[:2], 2 * args.pairs, len(centre))), 0)
    for name, task in zip(names, found, strict=True):
        print(f"{name}:", "; ".join(f"{trial} {lead[0]:+.1f}" for trial, lead in task.items()))


if __name__ == "__main__":
    main()
