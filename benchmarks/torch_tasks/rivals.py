"""Other people's optimizers, each set up as its authors advise.

Each imports its package when it is built, since that is part of the start-up that is timed.
"""

from functools import partial

import torch
from torch import nn
from torch.optim import Optimizer, lr_scheduler

from .training import trainable

WARM_UP = 1 / 20
BETA_2 = 0.98
"""It did better than 0.999 on the Keras development suite."""
WEIGHT_DECAY = 0.01
"""The default of AdamW and of SOAP."""
_NOT_HIDDEN = {"head", "stem", "embed_out", "lm_head"}
_LONGEST_SOAP_SIDE = 1024
"""The default of 10,000 would decompose a matrix as large as a vocabulary, and be far slower."""


def _scheduled(optimizer: Optimizer, scheduler: lr_scheduler.LRScheduler) -> Optimizer:
    optimizer.register_step_post_hook(lambda *_: scheduler.step())
    return optimizer


def _warmed_up_and_decayed(optimizer: Optimizer, steps: int) -> Optimizer:
    def factor(done: int) -> float:
        return min((done + 1) / (WARM_UP * steps), 1) * (1 - done / steps)

    return _scheduled(optimizer, lr_scheduler.LambdaLR(optimizer, factor))


def adamw(model: nn.Module, steps: int, rate: float, momentum: float = 0.9) -> Optimizer:
    optimizer = torch.optim.AdamW(
        trainable(model), rate, (momentum, BETA_2), weight_decay=WEIGHT_DECAY
    )
    return _warmed_up_and_decayed(optimizer, steps)


def _is_hidden_matrix(model: nn.Module, name: str) -> bool:
    return (
        model.get_parameter(name).ndim >= 2
        and not isinstance(model.get_submodule(name.rpartition(".")[0]), nn.Embedding)
        and _NOT_HIDDEN.isdisjoint(name.split("."))
    )


def muon(model: nn.Module, steps: int, rate: float, momentum: float = 0.95) -> Optimizer:
    """Muon for the hidden matrices and AdamW for the rest, scaled so that one rate suits both.

    This is pytorch-optimizer's, as `torch.optim.Muon` refuses convolutions. Both orthogonalise in
    bfloat16, which is 8 to 20 times slower than float32 on a processor without units for it.
    """
    from pytorch_optimizer.optimizer.muon import Muon, base

    base.zero_power_via_newton_schulz_5 = partial(
        base.zero_power_via_newton_schulz_5, dtype=torch.float32
    )
    groups = {True: [], False: []}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups[_is_hidden_matrix(model, name)].append(parameter)
    optimizer = Muon(
        [{"params": each, "use_muon": is_hidden} for is_hidden, each in groups.items() if each],
        rate,
        momentum,
        WEIGHT_DECAY,
        use_adjusted_lr=True,
        adamw_lr=rate,
        adamw_betas=(min(momentum, 0.9), BETA_2),
        adamw_wd=WEIGHT_DECAY,
    )
    return _warmed_up_and_decayed(optimizer, steps)


def soap(model: nn.Module, steps: int, rate: float, momentum: float = 0.95) -> Optimizer:
    from pytorch_optimizer import SOAP

    optimizer = SOAP(
        trainable(model),
        rate,
        (momentum, 0.95),
        weight_decay=WEIGHT_DECAY,
        max_precondition_dim=_LONGEST_SOAP_SIDE,
    )
    return _warmed_up_and_decayed(optimizer, steps)


def schedule_free(model: nn.Module, steps: int) -> Optimizer:
    from schedulefree import AdamWScheduleFree

    optimizer = AdamWScheduleFree(trainable(model), warmup_steps=round(WARM_UP * steps))
    optimizer.train()
    return optimizer


def prodigy(model: nn.Module, steps: int) -> Optimizer:
    from prodigyopt import Prodigy

    optimizer = Prodigy(trainable(model))
    return _scheduled(optimizer, lr_scheduler.CosineAnnealingLR(optimizer, steps))
