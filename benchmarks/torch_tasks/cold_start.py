"""Print what each entrant's first use in a process costs beyond a later one, as JSON.

    python -m torch_tasks.cold_start WEIGHTS TURNS NAME...

That is importing its package and loading φ. Each turn is a fork of this process, which has loaded
PyTorch and nothing else. WEIGHTS is the meta-trained φ, and may be empty.
"""

import json
import multiprocessing
import sys
import time
from statistics import median

import torch

from .entrants import everyone


def extra_seconds(name: str, weights: str) -> float:
    entrant, seconds = everyone(weights)[name], []
    settings = {"rate": 1e-3} if entrant.momenta else {}
    for _ in range(2):
        model = torch.nn.Linear(8, 8)
        model(torch.ones(8)).sum().backward()
        began = time.perf_counter()
        entrant.build(model, 100, **settings).step()
        seconds.append(time.perf_counter() - began)
    return max(seconds[0] - seconds[1], 0)


if __name__ == "__main__":
    weights, turns, *names = sys.argv[1:]
    torch.set_num_threads(1)
    # The first optimizer of any kind makes PyTorch import more of itself.
    torch.optim.SGD([torch.zeros(1)])
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        found = [
            {name: pool.apply(extra_seconds, (name, weights)) for name in names}
            for _ in range(int(turns))
        ]
    print(json.dumps({name: median(turn[name] for turn in found) for name in names}))
