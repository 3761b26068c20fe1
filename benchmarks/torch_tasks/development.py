"""Fine-tuning tasks for making choices. They share no model or data with the reporting tasks."""

from functools import cache
from pydoc_data.topics import topics

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate

from . import pretrained, sources
from .training import Data, Task

MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
_TOPICS = (
    "assignment",
    "comparisons",
    "debugger",
    "formatstrings",
    "function",
    "import",
    "string-methods",
    "try",
)


@cache
def _passages() -> Data:
    """Stretches of the language reference that comes with Python, labelled with their topic."""
    tokenizer = pretrained.tokenizer(MINILM)
    texts = [" ".join(filter(str.isalpha, topics[name].split())) for name in _TOPICS]
    encoded = tokenizer(texts, add_special_tokens=False).input_ids
    rows = [torch.tensor(each).unfold(0, 10, 10)[:160] for each in encoded]
    labels = torch.tensor(np.arange(len(rows)).repeat([len(each) for each in rows]))
    return sources.split_with_validation(pretrained.framed(torch.cat(rows), tokenizer), labels, 128)


class _TopicClassifier(pretrained.Tagger):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__(encoder, len(_TOPICS))

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens).mean(1)


@cache
def _digits() -> Data:
    """Under noise, without which the loss would end near zero."""
    digits, generator = load_digits(), torch.Generator().manual_seed(0)
    pixels = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    pixels += 0.2 * torch.randn(pixels.shape, generator=generator)
    x = sources.as_imagenet(interpolate(pixels, 32, mode="bilinear"))
    return sources.split_with_validation(x, torch.tensor(digits.target), 384)


class _ResNet18(nn.Module):
    """timm needs torchvision, so its weights go into the same network from transformers."""

    def __init__(self, classes: int) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file
        from transformers import ResNetConfig, ResNetModel

        super().__init__()
        widths = [64, 128, 256, 512]
        config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths)
        self.body, self.head = ResNetModel(config), nn.Linear(widths[-1], classes)
        weights = load_file(hf_hub_download(RESNET, "model.safetensors"))
        self.body.load_state_dict({key: weights[_timm_name(key)] for key in self.body.state_dict()})

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x).pooler_output.flatten(1))


def _timm_name(key: str) -> str:
    *place, layer, tensor = key.split(".")
    short, index = {"convolution": ("conv", 0), "normalization": ("bn", 1)}[layer]
    match place:
        case ["encoder", "stages", stage, "layers", block, "layer", number]:
            return f"layer{int(stage) + 1}.{block}.{short}{int(number) + 1}.{tensor}"
        case ["encoder", "stages", stage, "layers", block, "shortcut"]:
            return f"layer{int(stage) + 1}.{block}.downsample.{index}.{tensor}"
    return f"{short}1.{tensor}"


def _fine_tuning(name: str, data, model, first_rate: float, scored_batches: int) -> Task:
    return Task(name, data, model, cross_entropy, 16, 40, scored_batches, first_rate, True)


TASKS = [
    _fine_tuning(
        "Fine-tune MiniLM",
        _passages,
        lambda: _TopicClassifier(pretrained.fresh(MINILM)),
        first_rate=2e-4,
        scored_batches=8,
    ),
    _fine_tuning(
        "Fine-tune ResNet-18", _digits, lambda: _ResNet18(10), first_rate=2e-3, scored_batches=24
    ),
    _fine_tuning(
        "LoRA on MiniLM",
        _passages,
        lambda: _TopicClassifier(
            pretrained.with_lora(pretrained.fresh(MINILM), 8, ["query", "value"])
        ),
        first_rate=8e-3,
        scored_batches=8,
    ),
]
