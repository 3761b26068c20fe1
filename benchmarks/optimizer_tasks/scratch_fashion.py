"""Development tasks that train from scratch on Fashion-MNIST, source code and generated data."""

import argparse
import inspect
import typing
from functools import cache

import numpy as np
from sklearn.datasets import make_friedman1

from . import parts
from .parts import CLASSES, SQUARES, Data, Task, keras, layers, stack

USERS = 1000
CODE = inspect.getsource(argparse) + inspect.getsource(typing)


@cache
def fashion(side: int) -> Data:
    return parts.images("fashion_mnist", side)


def _strided_convnet() -> keras.Model:
    return stack(
        (20, 20, 1),
        layers.Conv2D(16, 3, 2, activation="relu"),
        layers.Conv2D(32, 3, 2, activation="relu"),
        layers.Flatten(),
        layers.Dense(96, "relu"),
        layers.Dense(10),
    )


def _residual_mlp() -> keras.Model:
    patch = keras.Input((6, 6, 3))
    x = layers.Dense(48)(layers.Flatten()(patch))
    for _ in range(3):
        x += layers.Dense(48)(layers.Dense(48, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(patch, layers.Dense(64)(x))


def _gru() -> keras.Model:
    return stack(
        (10, 10, 1), layers.Reshape((10, 10)), layers.GRU(40, use_cudnn=False), layers.Dense(10)
    )


def ratings(users: int = USERS) -> Data:
    """A table of rank 8 with noise, whose first rows and columns are seen most."""
    rng = np.random.default_rng(0)
    pairs = (users * rng.random((80 * users, 2)) ** 2).astype("int32")
    left, right = rng.normal(0, 8**-0.25, (2, users, 8))
    ratings = (left[pairs[:, 0]] * right[pairs[:, 1]]).sum(1) + rng.normal(0, 0.3, len(pairs))
    return parts.split(pairs, ratings[:, None].astype("float32"))


TASKS = [
    Task(
        "Fashion MLP",
        lambda: fashion(20),
        lambda: parts.mlp((20, 20, 1), [128, 64], 10),
        CLASSES,
        batch_size=128,
        steps=300,
    ),
    Task(
        "Fashion convnet, batch norm",
        lambda: fashion(20),
        lambda: parts.normalised_convnet((20, 20, 1), [12, 24], 10),
        CLASSES,
        batch_size=32,
        steps=250,
    ),
    Task(
        "Fashion wide MLP",
        lambda: fashion(20),
        lambda: parts.mlp((20, 20, 1), [768, 96], 10),
        CLASSES,
        batch_size=128,
        steps=100,
    ),
    Task("Fashion strided convnet", lambda: fashion(20), _strided_convnet, CLASSES, 64, 250),
    Task(
        "Flower residual MLP",
        lambda: parts.patches("flower.jpg", 6),
        _residual_mlp,
        CLASSES,
        64,
        400,
    ),
    Task(
        "Code transformer",
        lambda: parts.windows(CODE, 16),
        lambda: parts.transformer(16, 32, blocks=1),
        CLASSES,
        batch_size=16,
        steps=400,
    ),
    Task("Fashion GRU", lambda: fashion(10), _gru, CLASSES, 64, 300),
    Task(
        "Fashion autoencoder",
        lambda: parts.to_itself(fashion(10)),
        lambda: parts.autoencoder((10, 10, 1), [64, 16, 64], "elu"),
        SQUARES,
        batch_size=64,
        steps=500,
    ),
    Task(
        "Friedman regression",
        lambda: parts.standardised(*make_friedman1(2000, 8, noise=1, random_state=0)),
        lambda: parts.mlp((8,), [48, 48, 48], 1),
        SQUARES,
        batch_size=64,
        steps=600,
    ),
    Task("Ratings", ratings, lambda: parts.two_tables(USERS, 12), SQUARES, 256, 600),
    Task(
        "Fashion MLP, 2,500 steps",
        lambda: fashion(10),
        lambda: parts.mlp((10, 10, 1), [48], 10, "tanh"),
        CLASSES,
        batch_size=32,
        steps=2500,
    ),
]
