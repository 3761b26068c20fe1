"""The reporting tasks' own models, at PyTorch's default starts.

The output layer is named `head`, and a first convolution `stem`, so that Muon can leave them out.
"""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    hidden = (part for sizes in pairwise(widths[:-1]) for part in (nn.Linear(*sizes), activation()))
    return nn.Sequential(OrderedDict(body=nn.Sequential(*hidden), head=nn.Linear(*widths[-2:])))


class TableModel(nn.Module):
    """The last column is a category."""

    def __init__(self, numbers: int, categories: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(categories, 4)
        self.body = nn.Sequential()
        for sizes in pairwise([numbers + 4, width, width, width]):
            self.body.extend([nn.Linear(*sizes), nn.BatchNorm1d(width), nn.ReLU()])
        self.head = nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(torch.cat([x[:, :-1], self.embedding(x[:, -1].long())], dim=1)))


class Recommender(nn.Module):
    """From each user and their last item, a score for every next item of the batch."""

    def __init__(self, users: int, items: int, width: int) -> None:
        super().__init__()
        self.users, self.last_items = nn.Embedding(users, width), nn.Embedding(items, width)
        self.items, self.item_biases = nn.Embedding(items, width), nn.Embedding(items, 1)

    def forward(self, log: Tensor) -> Tensor:
        users, last_items, items = log.T
        tastes = self.users(users) + self.last_items(last_items)
        return tastes @ self.items(items).T + self.item_biases(items).T


def in_batch_softmax(scores: Tensor, _: Tensor) -> Tensor:
    return functional.cross_entropy(scores, torch.arange(len(scores)))


class Gpt(nn.Module):
    def __init__(self, tokens: int, length: int, width: int, blocks: int) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(tokens, width), nn.Embedding(length, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, width // 32, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(blocks)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, tokens)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(length))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.places.weight
        for block in self.blocks:
            x = block(x, self.mask, is_causal=True)
        return self.head(self.norm(x))


def token_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def _normalised_convolution(inputs: int, outputs: int, side: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _HalvingBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = _normalised_convolution(inputs, outputs, 3, stride=2)
        self.second = _normalised_convolution(outputs, outputs, 3, stride=1)
        self.shortcut = _normalised_convolution(inputs, outputs, 1, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


class ResNet(nn.Module):
    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.stem = _normalised_convolution(3, widths[0], 3, stride=2)
        self.blocks = nn.Sequential(*(_HalvingBlock(*sizes) for sizes in pairwise(widths)))
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(x).relu()).mean((2, 3)))


class Forecaster(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, num_layers=2, batch_first=True)
        self.head = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0][:, -1])


def _activated(convolution: nn.Module) -> nn.Module:
    return nn.Sequential(convolution, nn.GroupNorm(4, convolution.out_channels), nn.SiLU())


class UNet(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.stem = _activated(nn.Conv2d(inputs, width, 3, padding=1))
        self.down = _activated(nn.Conv2d(width, 2 * width, 3, 2, padding=1))
        self.middle = _activated(nn.Conv2d(2 * width, 2 * width, 3, padding=1))
        self.up = _activated(nn.ConvTranspose2d(2 * width, width, 2, 2))
        self.head = nn.Conv2d(2 * width, outputs, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.stem(x)
        return self.head(torch.cat([skip, self.up(self.middle(self.down(skip)))], dim=1))


class Vae(nn.Module):
    def __init__(self, pixels: int, width: int, latents: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(pixels, width), nn.ReLU(), nn.Linear(width, 2 * latents)
        )
        self.decoder = mlp(latents, width, pixels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The pixels' logits, and the code's divergence from the prior."""
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        return self.decoder(code), (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2


def negative_elbo(output: tuple[Tensor, Tensor], pixels: Tensor) -> Tensor:
    logits, divergence = output
    misfit = functional.binary_cross_entropy_with_logits(logits, pixels, reduction="sum")
    return (misfit + divergence) / len(pixels)
