"""Tune the constants of the untrained `tensor_lstm` on the development suite.

    python benchmarks/tune_design.py

A coordinate search from the present constants, with a new seed and smaller moves in each round. A
move is kept if it lowers the final training loss, with each task's vote limited as it is in
meta-training. The last line is the `DESIGN` of `rules/tensor_controller.py`.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from optimizer_tasks import development, tiny
from optimizer_tasks.training import Contender, Subject
from support.tiny import Parser

from stepsmith.core.runtime import tf
from stepsmith.optimizers import LearnedOptimizer
from stepsmith.rules.tensor_lstm_v1.controller import DESIGN, initial_phi

MOVES = {"size": 0.5, "power": 0.25}
"""By the last word of a constant's name. The others are logits, and move by 1."""
ROUNDS = (1.0, 0.6, 0.4)
LARGEST_VOTE = 0.05

tf.config.threading.set_intra_op_parallelism_threads(1)  # the tasks run side by side instead
PHI = {
    name: tf.Variable(value, dtype=tf.float32)
    for name, value in initial_phi(np.random.default_rng(0), hidden=8).items()
}


class Tunable(LearnedOptimizer):
    def _phi(self, dtype):
        return {name: tf.convert_to_tensor(value) for name, value in PHI.items()}


def contender(task) -> Contender:
    optimizer = Tunable({"kind": "tensor_lstm"}, {}, task.steps)
    return Contender(Subject(task), optimizer, lambda steps, rate: None)


def main() -> None:
    is_tiny = Parser(__doc__).options().tiny
    tasks, rounds = (tiny.TASKS, ROUNDS[:1]) if is_tiny else (development.TASKS, ROUNDS)
    contenders, design, pool = list(map(contender, tasks)), DESIGN, ThreadPoolExecutor(2)

    def log_losses(design: dict[str, float], seed: int) -> np.ndarray:
        PHI["design"].assign(list(design.values()))
        return np.log(list(pool.map(lambda each: each.run(seed).training_loss, contenders[::-1])))

    for seed, reach in enumerate(rounds):
        best = log_losses(design, seed)
        for name in DESIGN:
            for sign in (1, -1):
                move, before = sign * reach * MOVES.get(name.split("_")[-1], 1.0), design
                for _ in range(3):
                    tried = design | {name: round(design[name] + move, 2)}
                    losses = log_losses(tried, seed)
                    if np.clip(losses - best, -LARGEST_VOTE, LARGEST_VOTE).mean() >= 0:
                        break
                    design, best = tried, losses
                if design is not before:
                    break
        print(f"Round {seed + 1}:", np.exp(best[::-1]).round(4), design, sep="\n", flush=True)


if __name__ == "__main__":
    main()
