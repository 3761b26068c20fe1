"""Time the same meta-gradients in PyTorch. Neither side samples tasks or takes the outer step."""

import math
import traceback
from collections.abc import Callable, Mapping
from functools import partial

import torch
import torch_meta_lstm
from support.step_workloads import WORKLOADS

from gpu_parts.table import median_milliseconds, print_heading, print_row

SHOTS, QUERIES, INNER_STEPS, RATE = 10, 100, 5, 0.005

Objective = tuple[list[torch.Tensor], Callable[[], torch.Tensor]]
"""φ, and the loss whose gradient is wanted."""


def meta_lstm(workload: str, device: torch.device) -> Objective:
    phi, query_loss = torch_meta_lstm.meta_learner(workload, device)
    return phi, partial(query_loss, *torch_meta_lstm.random_episode(workload, device))


def sinusoid(tasks: int, device: torch.device) -> Objective:
    """Second-order MAML on a 1-40-40-1 network. Several tasks run at once, with `vmap`."""
    shapes = (1, 40), (40,), (40, 40), (40,), (40, 1), (1,)
    phi = [(0.1 * torch.randn(shape, device=device)).requires_grad_() for shape in shapes]
    x = 10 * torch.rand(tasks, SHOTS + QUERIES, 1, device=device) - 5
    amplitude, phase = torch.rand(2, tasks, 1, 1, device=device)
    y = (0.1 + 4.9 * amplitude) * torch.sin(x - math.pi * phase)

    def error(params, x, y):
        for kernel, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
            x = torch.relu(x @ kernel + bias)
        return (x @ params[-2] + params[-1] - y).square().mean()

    def by_autograd(params, x, y):
        return torch.autograd.grad(error(params, x, y), params, create_graph=True)

    def query_error(gradient, x, y):
        params = phi
        for _ in range(INNER_STEPS):
            steps = gradient(params, x[:SHOTS], y[:SHOTS])
            params = [p - RATE * g for p, g in zip(params, steps, strict=True)]
        return error(params, x[SHOTS:], y[SHOTS:])

    if tasks == 1:
        return phi, partial(query_error, by_autograd, x[0], y[0])
    return phi, lambda: torch.vmap(partial(query_error, torch.func.grad(error)))(x, y).mean()


# The program, how many calls of it do the same work, and the baseline.
BASELINES = [
    *((workload, 1, partial(meta_lstm, workload)) for workload in WORKLOADS),
    *(("sinusoid", tasks, partial(sinusoid, tasks)) for tasks in (1, 16)),
]


def compare(milliseconds: Mapping[str, float], repeats: int) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(f"\nPyTorch {torch.__version__} on {device}, in float32, with no determinism")
    print_heading("Program", "Tasks", "XLA", "PyTorch", "PyTorch as a CUDA graph")
    for name, tasks, baseline in BASELINES:
        if name in milliseconds:
            ours, theirs = tasks * milliseconds[name], _times(baseline, device, repeats)
            cells = [f"{each:.2f} ms ({each / ours:.2f}×)" for each in theirs]
            print_row(name, tasks, f"{ours:.2f} ms", *cells)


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
