"""Published models from the Hugging Face hub, made ready to fine-tune."""

import re
from copy import deepcopy
from functools import cache

import torch
from torch import Tensor, nn

from . import sources
from .training import Data

PYTHIA, E5, DINO = "EleutherAI/pythia-14m", "intfloat/e5-small-v2", "facebook/dinov2-small"
_TRAINED_DINO_BLOCKS = 3
_UNSCORED = -100


def _transformers():
    """It takes seconds to import, and most tasks do without it."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@cache
def _downloaded(name: str, auto_class: str) -> nn.Module:
    return getattr(_transformers(), auto_class).from_pretrained(name, dtype=torch.float32)


def fresh(name: str, auto_class: str = "AutoModel") -> nn.Module:
    """A copy to train. Loading it leaves the random state alone, as it happens only once."""
    with torch.random.fork_rng():
        return deepcopy(_downloaded(name, auto_class))


def tokenizer(name: str):
    return _transformers().AutoTokenizer.from_pretrained(name)


def with_lora(model: nn.Module, rank: int, modules: list[str]) -> nn.Module:
    import peft

    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=modules)
    return peft.get_peft_model(model, config)


class LanguageModel(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = fresh(name, "AutoModelForCausalLM")

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, use_cache=False).logits


class Tagger(nn.Module):
    """A text encoder under a new head, which labels each token."""

    def __init__(self, encoder: nn.Module, classes: int) -> None:
        super().__init__()
        encoder.pooler = None
        self.encoder, self.head = encoder, nn.Linear(encoder.config.hidden_size, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.encoder(tokens).last_hidden_state)


class DinoTop(nn.Module):
    """DINOv2's last blocks under a new head. The blocks before them stay frozen."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        dino = fresh(DINO)
        self.blocks = nn.Sequential(*dino.encoder.layer[-_TRAINED_DINO_BLOCKS:])
        self.norm, self.head = dino.layernorm, nn.Linear(2 * dino.config.hidden_size, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm(self.blocks(tokens))
        return self.head(torch.cat([x[:, 0], x[:, 1:].mean(1)], dim=1))


@cache
@torch.no_grad()
def groceries_for_dino(classes: int) -> Data:
    """What the frozen blocks make of each photograph, which is computed once."""
    x, y = sources.images("groceries", 56)
    x, y, dino = sources.as_imagenet(x[y < classes]), y[y < classes], fresh(DINO)
    frozen = nn.Sequential(dino.embeddings, *dino.encoder.layer[:-_TRAINED_DINO_BLOCKS])
    return sources.split_with_validation(torch.cat([frozen(each) for each in x.split(64)]), y, 192)


@cache
def plays_for_pythia() -> Data:
    tokens = torch.tensor(tokenizer(PYTHIA)(sources.plays()[:300_000]).input_ids)
    return sources.split_with_validation(*sources.next_tokens(tokens, 32), 256)


@cache
def unpunctuated_plays() -> Data:
    """Bare words. The last token of each is labelled with the mark that followed it, or 0."""
    found = re.findall(f"([A-Za-z']+)([{sources.PUNCTUATION}]?)", sources.plays()[:300_000])
    (words, marks), e5 = zip(*found, strict=True), tokenizer(E5)
    tokens, labels = [], []
    for pieces, mark in zip(e5(words, add_special_tokens=False).input_ids, marks, strict=True):
        tokens += pieces
        labels += [_UNSCORED] * (len(pieces) - 1) + [["", *sources.PUNCTUATION].index(mark)]
    x, y = (torch.tensor(each).unfold(0, 14, 14) for each in (tokens, labels))
    y = nn.functional.pad(y, (1, 1), value=_UNSCORED)
    return sources.split_with_validation(framed(x, e5), y, 256)


def framed(rows: Tensor, tokenizer) -> Tensor:
    """Each row between the two tokens that an encoder expects around a text."""
    opened = nn.functional.pad(rows, (1, 0), value=tokenizer.cls_token_id)
    return nn.functional.pad(opened, (0, 1), value=tokenizer.sep_token_id)
