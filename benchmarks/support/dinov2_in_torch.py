"""A backbone's features as `transformers` computes them, from the publisher's own configuration."""

import json
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import Dinov2Model

from stepsmith.spec.backbones import BACKBONES


@cache
def extractor_in_torch(name, attention="sdpa"):
    backbone = BACKBONES[name]
    source = {"revision": backbone.revision, "token": False}
    model = Dinov2Model.from_pretrained(
        backbone.repository, attn_implementation=attention, dtype=torch.float32, **source
    )
    path = hf_hub_download(backbone.repository, "preprocessor_config.json", **source)
    settings = json.loads(Path(path).read_text())
    mean, deviation = torch.tensor(settings["image_mean"]), torch.tensor(settings["image_std"])

    @torch.inference_mode()
    def extract(pixels):
        scaled = (torch.from_numpy(pixels) * settings["rescale_factor"] - mean) / deviation
        states = model(scaled.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
        read = [model.layernorm(states[number]) for number in backbone.read_blocks]
        rows = [row for tokens in read for row in (tokens[:, 0], tokens[:, 1:].mean(1))]
        return torch.stack(rows, 1).numpy()

    return extract
