"""Time the same meta-gradients in PyTorch. Neither side samples tasks or takes the outer step."""

import traceback
from collections.abc import Callable, Mapping
from functools import partial

import torch
import torch_meta_lstm
from support import torch_small_tasks
from support.step_workloads import WORKLOADS

from gpu_parts.table import median_milliseconds, print_heading, print_row

Objective = tuple[list[torch.Tensor], Callable[[], torch.Tensor]]
"""φ, and the loss whose gradient is wanted."""


def meta_lstm(workload: str, device: torch.device) -> Objective:
    phi, query_loss = torch_meta_lstm.meta_learner(workload, device)
    return phi, partial(query_loss, *torch_meta_lstm.random_episode(workload, device))


def sinusoid(device: torch.device) -> Objective:
    phi, waves = torch_small_tasks.first_params(device), torch_small_tasks.waves(device)
    return phi, lambda: torch_small_tasks.vmap(phi, *waves).mean()


BASELINES = {name: partial(meta_lstm, name) for name in WORKLOADS} | {"sinusoid": sinusoid}


def compare(milliseconds: Mapping[str, float], repeats: int) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(f"\nPyTorch {torch.__version__} on {device}, in float32, with no determinism")
    print_heading("Program", "XLA", "PyTorch", "PyTorch as a CUDA graph")
    for name, baseline in BASELINES.items():
        if name in milliseconds:
            ours, theirs = milliseconds[name], _times(baseline, device, repeats)
            cells = [f"{each:.2f} ms ({each / ours:.2f}×)" for each in theirs]
            print_row(name, f"{ours:.2f} ms", *cells)


def _times(
    baseline: Callable[[torch.device], Objective], device: torch.device, repeats: int
) -> list[float]:
    """Operation by operation, and on a GPU also as a captured graph."""
    module = torch.get_device_module(device)

    def timed(call: Callable[[], object]) -> float:
        return median_milliseconds(lambda: (call(), module.synchronize()), repeats)

    # A graph cannot be captured on the default stream, and its warm-up must be on its own.
    with module.stream(stream := module.Stream()):
        phi, loss = baseline(device)
        times = [timed(lambda: torch.autograd.grad(loss(), phi))]
    if device.type != "cuda":
        return times
    try:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            torch.autograd.grad(loss(), phi)
    except RuntimeError:
        traceback.print_exc()
        return times
    return [*times, timed(graph.replay)]
