"""Time the PyTorch optimizer beside fused AdamW and Muon, and hold its steps to the CPU's."""

import copy
import math
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn.utils import parameters_to_vector
from torch.utils._pytree import tree_leaves

import stepsmith
from gpu_parts.table import print_heading, print_row
from gpu_parts.transformer import Size, Transformer, markov_text

LARGE = Size(vocabulary=8192, width=768, depth=12, batch=16, length=1024)
SMALL = Size(vocabulary=64, width=64, depth=1, batch=4, length=16)
OPTIMIZERS = ("AdamW", "Muon", "stepsmith")
ADAMW_RATE, MUON_RATE = 1e-3, 3e-3


class Precision(NamedTuple):
    products: str
    """For `set_float32_matmul_precision`, where "high" allows TF32."""
    autocast: bool = False
    weights: torch.dtype = torch.float32


PRECISIONS = {
    "float32": Precision("highest"),
    "tf32": Precision("high"),
    "autocast": Precision("high", autocast=True),
    "bfloat16": Precision("high", weights=torch.bfloat16),
}


class Contender:
    """A model and its optimizers. Muon leaves all but the blocks' matrices to AdamW."""

    def __init__(self, name: str, model: Transformer, steps: int, weights: Path | None) -> None:
        self.model, self._schedules = model, []
        if name == "stepsmith":
            learned = stepsmith.load(weights) if weights else stepsmith.pretrained()
            self._optimizers = [learned.torch_optimizer(model.parameters(), total_steps=steps)]
            return
        matrices = [x for x in model.blocks.parameters() if x.ndim == 2 and name == "Muon"]
        others = [x for x in model.parameters() if not any(x is each for each in matrices)]
        self._optimizers = [torch.optim.AdamW(others, ADAMW_RATE, fused=True)]
        if matrices:
            muon = torch.optim.Muon(matrices, MUON_RATE, adjust_lr_fn="match_rms_adamw")
            self._optimizers.append(muon)

        def factor(step: int) -> float:
            return min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2

        self._schedules = [torch.optim.lr_scheduler.LambdaLR(x, factor) for x in self._optimizers]

    def backward(self, text: torch.Tensor, autocast: bool = False) -> torch.Tensor:
        self.model.zero_grad()
        with torch.autocast(text.device.type, torch.bfloat16, enabled=autocast):
            loss = self.model(text)
        loss.backward()
        return loss.detach()

    def step(self) -> None:
        for each in [*self._optimizers, *self._schedules]:
            each.step()

    def state_bytes(self) -> int:
        leaves = tree_leaves([each.state_dict() for each in self._optimizers])
        return sum(x.nbytes for x in leaves if torch.is_tensor(x))


class Stopwatch:
    """Adds up stretches of the optimizer's work, without making the host wait for the device."""

    def __init__(self, device: torch.device) -> None:
        self._on_cuda, self._events = device.type == "cuda", []
        self.host_seconds, self.waits = 0.0, Counter[str]()

    @contextmanager
    def running(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            self._mark("warn")
            began = time.perf_counter()
            yield
            self.host_seconds += time.perf_counter() - began
            self._mark("default")
        waits = [x for x in caught if "called a synchronizing" in str(x.message)]
        self.waits.update(f"{Path(x.filename).name}:{x.lineno}" for x in waits)

    def seconds(self) -> float:
        """By the device's clock, with any time that it spends waiting for the host."""
        pairs = zip(self._events[::2], self._events[1::2], strict=True)
        return sum(a.elapsed_time(b) for a, b in pairs) / 1e3 or self.host_seconds

    def _mark(self, sync_debug_mode: str) -> None:
        if self._on_cuda:
            torch.cuda.set_sync_debug_mode(sync_debug_mode)
            self._events.append(event := torch.cuda.Event(enable_timing=True))
            event.record()


def trained(
    contender: Contender, text: torch.Tensor, warm_up: int, autocast: bool
) -> tuple[float, Stopwatch, float]:
    """Returns the seconds of the steps after the warm-up, the optimizer's share, and the loss."""
    synchronize, watch = torch.get_device_module(text.device).synchronize, Stopwatch(text.device)
    for step, batch in enumerate(text[:warm_up]):
        # Only the optimizer needs so long a warm-up, so most of it saves time with a quarter batch.
        contender.backward(batch[: len(batch) // 4] if step < warm_up - 2 else batch, autocast)
        contender.step()
    synchronize()
    began = time.perf_counter()
    for batch in text[warm_up:]:
        loss = contender.backward(batch, autocast)
        with watch.running():
            contender.step()
    synchronize()
    return time.perf_counter() - began, watch, loss.item()


class CpuSteps:
    """A small model's steps on the CPU in float32, with the gradients that led to them."""

    def __init__(self, name: str, steps: int, weights: Path | None) -> None:
        torch.set_float32_matmul_precision("highest")
        self._name, self._weights, self._gradients = name, weights, []
        self._start = Transformer(SMALL).bfloat16().float()  # Every precision can hold this start.
        contender = Contender(name, copy.deepcopy(self._start), steps, weights)
        for batch in markov_text(SMALL, steps):
            contender.backward(batch)
            self._gradients.append([x.grad.clone() for x in contender.model.parameters()])
            contender.step()
        self._move = self._move_of(contender.model)

    def error_on(self, device: torch.device, dtype: torch.dtype) -> float:
        """Of the whole move. The gradients are the CPU's, so the error is the optimizer's alone."""
        model = copy.deepcopy(self._start).to(device, dtype)
        contender = Contender(self._name, model, len(self._gradients), self._weights)
        for gradients in self._gradients:
            for param, gradient in zip(model.parameters(), gradients, strict=True):
                param.grad = gradient.to(param, copy=True)
            contender.step()
        return ((self._move_of(model) - self._move).norm() / self._move.norm()).item()

    def _move_of(self, model: Transformer) -> torch.Tensor:
        end, start = (parameters_to_vector(x.parameters()).detach() for x in (model, self._start))
        return end.to(start) - start


def compare(
    size: Size, precisions: Sequence[str], warm_up: int, steps: int, weights: Path | None
) -> bool:
    """Returns whether every row ran."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    references = {name: CpuSteps(name, warm_up + steps, weights) for name in OPTIMIZERS}
    text = markov_text(size, warm_up + steps).to(device)
    with device:
        start = Transformer(size)
    count = sum(x.numel() for x in start.parameters())
    where = torch.cuda.get_device_name() if device.type == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} on {where}, {count:,} parameters, {size}")
    print_heading(
        *("Precision", "Optimizer", "Whole step", "÷ AdamW's", "Optimizer's share", "On the host"),
        *("Synchronisations a step", "State, bytes a parameter", "Loss", "Error against the CPU"),
    )
    waits, all_ran = Counter[str](), True
    for label in precisions:
        precision, seconds = PRECISIONS[label], {}
        torch.set_float32_matmul_precision(precision.products)
        for name in OPTIMIZERS:
            try:
                model = copy.deepcopy(start).to(precision.weights)
                contender = Contender(name, model, len(text), weights)
                seconds[name], watch, loss = trained(contender, text, warm_up, precision.autocast)
                error = references[name].error_on(device, precision.weights)
            except RuntimeError:
                traceback.print_exc()
                all_ran = False
                continue
            waits += watch.waits
            whole, share, host = (
                f"{1e3 * each / steps:.1f} ms"
                for each in (seconds[name], watch.seconds(), watch.host_seconds)
            )
            ratio = f"{seconds[name] / seconds.get('AdamW', math.nan):.2f}×"
            sizes = f"{watch.waits.total() / steps:g}", f"{contender.state_bytes() / count:.2f}"
            print_row(label, name, whole, ratio, share, host, *sizes, f"{loss:.3f}", f"{error:.0e}")
    for place, times in waits.most_common():
        print(f"The host waited {times} times at {place}")
    return all_ran
