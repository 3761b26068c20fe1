"""A language model in the style of GPT-2, and text that it can learn."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

HEAD_WIDTH, SUCCESSORS = 64, 4


class Size(NamedTuple):
    vocabulary: int
    width: int
    depth: int
    batch: int
    length: int


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.write = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.read(x).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.write(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.vocabulary, size.width)
        self.places = nn.Embedding(size.length, size.width)
        self.blocks = nn.Sequential(*(Block(size.width) for _ in range(size.depth)))
        self.head = nn.Sequential(nn.LayerNorm(size.width), nn.Linear(size.width, size.vocabulary))
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each next token."""
        logits = self.head(self.blocks(self.tokens(text[:, :-1]) + self.places.weight))
        return functional.cross_entropy(logits.flatten(0, 1).float(), text[:, 1:].flatten())


def markov_text(size: Size, steps: int) -> torch.Tensor:
    """[steps, batch, length + 1]. A token has four successors, so the best loss is log 4 = 1.39."""
    successors = torch.randint(size.vocabulary, (size.vocabulary, SUCCESSORS))
    tokens = [torch.randint(size.vocabulary, (steps, size.batch))]
    for choices in torch.randint(SUCCESSORS, (size.length, steps, size.batch)):
        tokens.append(successors[tokens[-1], choices])
    return torch.stack(tokens, -1)
