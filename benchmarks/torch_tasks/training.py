"""A task, and the plain eager loop that trains it with any PyTorch optimizer.

For example, from this folder's parent:

    from torch_tasks import development, training

    phi = stepsmith.pretrained()
    losses = training.train(
        development.TASKS[0],
        lambda model, steps: phi.torch_optimizer(training.trainable(model), steps),
        seed=101,
    )
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

Examples = tuple[Tensor, Tensor]
OptimizerFactory = Callable[[nn.Module, int], torch.optim.Optimizer]
"""It is given the model and the length of the run."""

_STATISTICS_BATCHES = 50


class Data(NamedTuple):
    training: Examples
    held_out: Examples
    validation: Examples | None = None
    """Only for fine-tuning, whose rates are tuned on it."""


class Losses(NamedTuple):
    training: float
    held_out: float
    validation: float | None


@dataclass(frozen=True)
class Task:
    name: str
    data: Callable[[], Data]
    model: Callable[[], nn.Module]
    loss: Callable[[Tensor, Tensor], Tensor]
    """Of the model's output and the targets."""
    batch_size: int
    steps: int
    scored_batches: int
    """The losses are measured on this many batches of each part, always the same ones."""
    first_rate: float
    """Where the search for AdamW's rate starts."""
    is_fine_tuning: bool = False

    def judged(self, losses: Losses) -> float:
        return losses.held_out if self.is_fine_tuning else losses.training

    def tuned_on(self, losses: Losses) -> float:
        return losses.validation if self.is_fine_tuning else losses.training


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [each for each in model.parameters() if each.requires_grad]


def batches(examples: Examples, size: int, seed: int) -> Iterator[Examples]:
    """Whole batches, through one shuffle after another."""
    (x, y), generator = examples, torch.Generator().manual_seed(seed)
    while True:
        order = torch.randperm(len(x), generator=generator)
        for rows in order[: len(x) // size * size].view(-1, size):
            yield x[rows], y[rows]


class Training:
    """A seed decides the start, the batches and the dropout, the same for every optimizer."""

    def __init__(self, task: Task, seed: int) -> None:
        self._task, self._data = task, task.data()
        torch.manual_seed(seed)
        self.model = task.model().train()
        # Building a model may itself train one, the first time only.
        torch.manual_seed(seed + 1_000_000)
        self._batches = batches(self._data.training, task.batch_size, seed)

    def advance(self, optimizer: torch.optim.Optimizer, steps: int) -> None:
        for x, y in islice(self._batches, steps):
            optimizer.zero_grad()
            self._task.loss(self.model(x), y).backward()
            optimizer.step()

    @torch.no_grad()
    def refresh_batch_statistics(self) -> None:
        if any(hasattr(module, "running_mean") for module in self.model.modules()):
            for x, _ in islice(self._batches, _STATISTICS_BATCHES):
                self.model(x)

    def losses(self) -> Losses:
        self.model.eval()
        return Losses(*(part and self._loss_on(part) for part in self._data))

    @torch.no_grad()
    def _loss_on(self, examples: Examples) -> float:
        task = self._task
        count = min(task.scored_batches, len(examples[0]) // task.batch_size)
        torch.manual_seed(0)  # Some models draw noise even when they are scored.
        sample = islice(batches(examples, task.batch_size, seed=0), count)
        return sum(task.loss(self.model(x), y).item() for x, y in sample) / count


def train(task: Task, factory: OptimizerFactory, seed: int, steps: int | None = None) -> Losses:
    """The losses after `steps`, or after the task's own number of steps."""
    training, steps = Training(task, seed), steps or task.steps
    optimizer = factory(training.model, steps)
    training.advance(optimizer, steps)
    if hasattr(optimizer, "eval"):
        # A schedule-free optimizer is scored at other weights than those that it trains at.
        optimizer.eval()
        training.refresh_batch_statistics()
    return training.losses()
