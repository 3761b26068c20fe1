"""A task that needs no data and ends in moments, for `--tiny`."""

from functools import cache, partial

import torch
from torch.nn.functional import mse_loss

from . import models, sources
from .training import Data, Task


@cache
def _waves() -> Data:
    x = torch.randn(160, 4, generator=torch.Generator().manual_seed(0))
    return sources.split(x, x.sin().sum(1, keepdim=True))


TASKS = [Task("Waves", _waves, partial(models.mlp, 4, 16, 1), mse_loss, 16, 20, 2, 0.05)]
