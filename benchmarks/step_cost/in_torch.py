"""An eager training step in PyTorch."""

from functools import cached_property
from itertools import cycle

import torch
from torch import nn
from torch.utils._pytree import tree_leaves
from torch_tasks.models import Gpt

from .models import Classifier, Transformer


def _built(model: Classifier | Transformer) -> nn.Module:
    if isinstance(model, Transformer):
        return Gpt(model.classes, model.length, model.width, model.blocks)
    stack = nn.Sequential()
    for each in model.convolutions:
        stack.extend([nn.LazyConv2d(each.filters, 3, each.stride, int(each.is_padded)), nn.ReLU()])
        if each.is_pooled:
            stack.append(nn.MaxPool2d(2))
    stack.append(nn.Flatten())
    for width in model.widths:
        stack.extend([nn.LazyLinear(width), nn.ReLU()])
    return stack.append(nn.LazyLinear(model.classes))


class Trainer:
    """With Adam, unless it is given a φ."""

    def __init__(self, model, batches, phi=None, total_steps: int | None = None) -> None:
        self._model, self._phi, self._total_steps = _built(model), phi, total_steps
        x, y = map(torch.tensor, batches)
        if isinstance(model, Classifier):
            x = x.movedim(-1, 2).contiguous()
        self._model(x[0, :1])  # The lazy layers take their shapes from this.
        self._batches = cycle(zip(x, y, strict=True))

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """It is built in the first step, as Keras builds its own."""
        if self._phi:
            return self._phi.torch_optimizer(self._model.parameters(), self._total_steps)
        return torch.optim.Adam(self._model.parameters())

    def step(self) -> None:
        x, y = next(self._batches)
        self._optimizer.zero_grad()
        nn.functional.cross_entropy(self._model(x).flatten(0, -2), y.flatten()).backward()
        self._optimizer.step()

    def parameter_count(self) -> int:
        return sum(each.numel() for each in self._model.parameters())

    def state_bytes(self) -> int:
        leaves = tree_leaves(self._optimizer.state_dict())
        return sum(each.nbytes for each in leaves if torch.is_tensor(each))
