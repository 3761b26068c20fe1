"""The tasks that are reported. They take part in no choice about the rule or its meta-training."""

from copy import deepcopy
from dataclasses import replace
from functools import cache, partial

from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from . import models, pretrained, sources
from .rivals import adamw
from .training import Task, Training

_PRODUCTS = 27


@cache
def _last_years_model() -> nn.Module:
    model = partial(models.mlp, 56, 32, 32, 1, activation=nn.GELU)
    task = replace(_WARM_START, data=sources.first_years_hires, model=model)
    training, steps = Training(task, seed=0), 1500
    training.advance(adamw(training.model, steps, rate=0.01), steps)
    return training.model


_WARM_START = Task(
    "Warm start, with a second year of hires",
    sources.hires,
    lambda: deepcopy(_last_years_model()),
    mse_loss,
    batch_size=256,
    steps=6000,
    scored_batches=48,
    first_rate=0.02,
)

FROM_THE_HUB = [
    Task(
        "Fine-tune Pythia-14M",
        pretrained.plays_for_pythia,
        partial(pretrained.LanguageModel, pretrained.PYTHIA),
        models.token_cross_entropy,
        batch_size=4,
        steps=50,
        scored_batches=12,
        first_rate=2e-4,
        is_fine_tuning=True,
    ),
    Task(
        "Fine-tune DINOv2-small's last 3 blocks",
        partial(pretrained.groceries_for_dino, _PRODUCTS),
        partial(pretrained.DinoTop, _PRODUCTS),
        cross_entropy,
        batch_size=12,
        steps=50,
        scored_batches=16,
        first_rate=4e-4,
        is_fine_tuning=True,
    ),
    Task(
        "LoRA on E5-small",
        pretrained.unpunctuated_plays,
        lambda: pretrained.Tagger(
            pretrained.with_lora(pretrained.fresh(pretrained.E5), 4, ["query", "key", "value"]),
            1 + len(sources.PUNCTUATION),
        ),
        models.token_cross_entropy,
        batch_size=8,
        steps=50,
        scored_batches=10,
        first_rate=8e-3,
        is_fine_tuning=True,
    ),
]

TASKS = [
    _WARM_START,
    Task(
        "Recommender",
        sources.speakers_and_words,
        partial(models.Recommender, sources.SPEAKERS, sources.WORDS, 24),
        models.in_batch_softmax,
        batch_size=256,
        steps=3500,
        scored_batches=64,
        first_rate=0.05,
    ),
    Task(
        "Housing table",
        sources.housing,
        partial(models.TableModel, 8, 5, 96),
        mse_loss,
        batch_size=256,
        steps=2500,
        scored_batches=64,
        first_rate=0.01,
    ),
    Task(
        "Unscaled wine table",
        sources.raw_wines,
        partial(models.mlp, 11, 64, 64, 1),
        mse_loss,
        batch_size=64,
        steps=8000,
        scored_batches=64,
        first_rate=0.005,
    ),
    Task(
        "Character GPT, 1.3M",
        sources.characters,
        partial(models.Gpt, 65, 32, 160, blocks=4),
        models.token_cross_entropy,
        batch_size=8,
        steps=160,
        scored_batches=24,
        first_rate=0.003,
    ),
    Task(
        "miniImageNet ResNet",
        sources.mini_imagenet,
        partial(models.ResNet, [16, 32, 64], 64),
        cross_entropy,
        batch_size=64,
        steps=400,
        scored_batches=30,
        first_rate=0.01,
    ),
    Task(
        "LSTM forecaster",
        sources.hire_histories,
        partial(models.Forecaster, 6, 48, 6),
        mse_loss,
        batch_size=64,
        steps=800,
        scored_batches=48,
        first_rate=0.02,
    ),
    Task(
        "Denoising U-Net",
        sources.noisy_groceries,
        partial(models.UNet, 4, 16, 3),
        mse_loss,
        batch_size=32,
        steps=500,
        scored_batches=40,
        first_rate=0.02,
    ),
    Task(
        "Omniglot VAE",
        sources.drawings,
        partial(models.Vae, 196, 64, 16),
        models.negative_elbo,
        batch_size=64,
        steps=5000,
        scored_batches=64,
        first_rate=0.005,
    ),
    *FROM_THE_HUB,
]
