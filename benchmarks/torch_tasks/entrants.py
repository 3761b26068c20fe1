"""Who takes part: the rivals, and φ in three forms."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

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


def _phi(weights: str | None, is_untrained: bool):
    import stepsmith

    phi = stepsmith.load(weights) if weights else stepsmith.pretrained()
    return phi.untrained() if is_untrained else phi


def _learned(title: str, weights: str | None, is_untrained=False, is_planned=True) -> Entrant:
    phi = cache(partial(_phi, weights, is_untrained))

    def build(model: nn.Module, steps: int) -> Optimizer:
        return phi().torch_optimizer(trainable(model), steps if is_planned else None)

    @cache
    def version() -> str:
        from stepsmith import rules

        source = sorted(Path(rules.__file__).parent.rglob("*.py"))
        parts = [
            phi().spec.method.model_dump_json().encode(),
            *(phi().phi[name].tobytes() for name in sorted(phi().phi)),
            *(path.read_bytes() for path in source),
        ]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:12]

    return Entrant(title, build, version=version)


UNTUNED_RIVALS = ("schedule-free", "prodigy")
RIVALS = {
    "adamw": Entrant("AdamW", rivals.adamw, momenta=(0.9, 0.8)),
    "schedule-free": Entrant("Schedule-free", rivals.schedule_free),
    "prodigy": Entrant("Prodigy", rivals.prodigy),
    "muon": Entrant("Muon", rivals.muon, momenta=(0.95, 0.8)),
    "soap": Entrant("SOAP", rivals.soap, momenta=(0.95,)),
}


def everyone(weights: str | None = None) -> dict[str, Entrant]:
    """By the names that `--only` takes. Without `weights`, φ is the pretrained one."""
    return RIVALS | {
        "phi": _learned("φ", weights),
        "untrained": _learned("Untrained", weights, is_untrained=True),
        "open-ended": _learned("φ without `total_steps`", weights, is_planned=False),
    }
