"""Who takes part: the rivals, the rule that ships, and a meta-trained φ."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
from torch import nn
from torch.optim import Optimizer

from . import rivals
from .training import trainable


@dataclass(frozen=True)
class Entrant:
    title: str
    build: Callable[..., Optimizer]
    """It takes the model and the run's length, and if it is tuned a `rate` and a `momentum`."""
    momenta: tuple[float, ...] = ()
    """Those to try, the usual one first. An entrant that is not tuned has none."""
    version: Callable[[], str] = str
    """Finished runs are used again only while this stays the same."""
    is_raced: bool = True


def _phi(weights: str | None):
    import stepsmith

    return stepsmith.load(weights) if weights else stepsmith.pretrained()


def sources_of_a_step(phi) -> list[Path]:
    """stepsmith's files whose functions run in φ's first step. No later step does more."""
    import stepsmith

    tensors = [torch.ones(shape, requires_grad=True) for shape in [(4, 4), (4,)]]
    optimizer, files = phi.torch_optimizer(tensors, 10), set()
    sum(each.sum() for each in tensors).backward()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        optimizer.step()
    finally:
        sys.setprofile(None)
    package = Path(stepsmith.__file__).parent
    return sorted(path for path in map(Path, files) if path.is_relative_to(package))


def _learned(title: str, weights: str | None = None, is_planned: bool = True) -> Entrant:
    phi = cache(partial(_phi, weights))

    def build(model: nn.Module, steps: int) -> Optimizer:
        return phi().torch_optimizer(trainable(model), steps if is_planned else None)

    @cache
    def version() -> str:
        parts = [
            phi().spec.method.model_dump_json().encode(),
            *(phi().phi[name].tobytes() for name in sorted(phi().phi)),
            *(path.read_bytes() for path in sources_of_a_step(phi())),
        ]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:12]

    return Entrant(title, build, version=version, is_raced=is_planned)


SHIPPED, META_TRAINED, OPEN_ENDED = "shipped", "meta-trained", "open-ended"
UNTUNED_RIVALS = ("schedule-free", "prodigy")
RIVALS = {
    "adamw": Entrant("AdamW", rivals.adamw, momenta=(0.9, 0.8)),
    "schedule-free": Entrant("Schedule-free", rivals.schedule_free),
    "prodigy": Entrant("Prodigy", rivals.prodigy),
    "muon": Entrant("Muon", rivals.muon, momenta=(0.95, 0.8)),
    "soap": Entrant("SOAP", rivals.soap, momenta=(0.95,)),
}


def everyone(weights: str | None = None) -> dict[str, Entrant]:
    """By the names that `--only` takes. `weights` is the file of the meta-trained φ."""
    return RIVALS | {
        SHIPPED: _learned("Shipped"),
        OPEN_ENDED: _learned("Shipped, no `total_steps`", is_planned=False),
        **({META_TRAINED: _learned("Meta-trained", weights)} if weights else {}),
    }
