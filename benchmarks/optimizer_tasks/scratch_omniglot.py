"""Development tasks that train from scratch on Omniglot, a photograph and Python's manual."""

import re
from collections import Counter
from functools import cache
from pydoc_data.topics import topics

import numpy as np
from sklearn.datasets import load_diabetes

from . import parts
from .parts import BITS, CHARACTERS, CLASSES, SQUARES, Data, Task, keras, layers, stack

_OMNIGLOT, _OMNIGLOT_CLASSES = (28, 28, 1), 1032
_WORDS = 2000
MANUAL = " ".join(topics.values())
"""The language reference that comes with Python."""


@cache
def _omniglot() -> Data:
    return parts.images("omniglot", 28)


def _million_parameter_convnet() -> keras.Model:
    return stack(
        _OMNIGLOT,
        layers.Conv2D(32, 3, 2, "same", activation="relu"),
        layers.Conv2D(64, 3, 2, "same", activation="relu"),
        layers.Flatten(),
        layers.Dense(256, "relu"),
        layers.Dense(_OMNIGLOT_CLASSES),
    )


def _residual_convnet() -> keras.Model:
    image = keras.Input((12, 12, 3))
    x = layers.Conv2D(24, 3, 2, "same")(image)
    for _ in range(3):
        y = layers.ReLU()(layers.BatchNormalization(momentum=0.8)(x))
        x += layers.Conv2D(24, 1)(layers.Conv2D(24, 3, padding="same", activation="relu")(y))
    return keras.Model(image, layers.Dense(64)(layers.GlobalAveragePooling2D()(x)))


def _convolutional_autoencoder() -> keras.Model:
    return stack(
        _OMNIGLOT,
        layers.Conv2D(16, 4, 4, activation="relu"),
        layers.Flatten(),
        layers.Dense(32),
        layers.Dense(7 * 7 * 16, "relu"),
        layers.Reshape((7, 7, 16)),
        layers.Conv2DTranspose(1, 4, 4),
    )


def _lstm() -> keras.Model:
    recurrent = layers.LSTM(64, return_sequences=True, use_cudnn=False)
    embedding = layers.Embedding(CHARACTERS, 32)
    return stack((16,), embedding, recurrent, layers.Dense(CHARACTERS), dtype="int32")


def _next_character() -> Data:
    return tuple((x, y[:, -1]) for x, y in parts.windows(MANUAL, 8))


def _character_mlp() -> keras.Model:
    rest = parts.mlp((8, 16), [64], CHARACTERS, "tanh")
    return stack((8,), layers.Embedding(CHARACTERS, 16), rest, dtype="int32")


def _colours_by_place() -> Data:
    pixels = parts.photo("china.jpg")[::4, ::4]
    places = np.indices(pixels.shape[:2]).reshape(2, -1).T / pixels.shape[:2] * 2 - 1
    order = np.random.default_rng(0).permutation(len(places))
    return parts.split(places[order].astype("float32"), pixels.reshape(-1, 3)[order])


def _word_pairs() -> Data:
    """Words at most two apart, and as many pairs drawn by chance."""
    words, rng = re.findall("[a-z]+", MANUAL.lower()), np.random.default_rng(0)
    ids = {word: n for n, (word, _) in enumerate(Counter(words).most_common(_WORDS))}
    text = np.array([ids[word] for word in words if word in ids], "int32")
    near = np.concatenate([np.stack([text[:-gap], text[gap:]], 1) for gap in (1, 2)])
    pairs = np.concatenate([near, rng.choice(text, near.shape)])
    labels = np.repeat(np.float32([[1], [0]]), len(near), 0)
    order = rng.permutation(len(pairs))
    return parts.split(pairs[order], labels[order])


TASKS = [
    Task(
        "Omniglot MLP",
        _omniglot,
        lambda: parts.mlp(_OMNIGLOT, [128, 128], _OMNIGLOT_CLASSES),
        CLASSES,
        batch_size=64,
        steps=400,
    ),
    Task(
        "Omniglot convnet, batch norm",
        _omniglot,
        lambda: parts.normalised_convnet(_OMNIGLOT, [8, 16, 32], _OMNIGLOT_CLASSES),
        CLASSES,
        batch_size=32,
        steps=400,
    ),
    Task("Omniglot convnet, 1.1M", _omniglot, _million_parameter_convnet, CLASSES, 128, 200),
    Task(
        "Photo residual convnet",
        lambda: parts.patches("china.jpg", 12),
        _residual_convnet,
        CLASSES,
        batch_size=64,
        steps=400,
    ),
    Task(
        "Transformer language model",
        lambda: parts.windows(MANUAL, 32),
        lambda: parts.transformer(32, 48, blocks=2),
        CLASSES,
        batch_size=16,
        steps=400,
    ),
    Task("LSTM language model", lambda: parts.windows(MANUAL, 16), _lstm, CLASSES, 32, 400),
    Task(
        "Photo autoencoder",
        lambda: parts.to_itself(parts.patches("china.jpg", 10)),
        lambda: parts.autoencoder((10, 10, 3), [96, 32, 96]),
        SQUARES,
        batch_size=128,
        steps=600,
    ),
    Task(
        "Omniglot convolutional autoencoder",
        lambda: parts.to_itself(_omniglot()),
        _convolutional_autoencoder,
        BITS,
        batch_size=64,
        steps=400,
    ),
    Task(
        "Diabetes regression",
        lambda: parts.standardised(*load_diabetes(return_X_y=True)),
        lambda: parts.mlp((10,), [32, 32], 1),
        SQUARES,
        batch_size=32,
        steps=300,
    ),
    Task(
        "Photo regression",
        _colours_by_place,
        lambda: parts.mlp((2,), [64] * 4, 3),
        SQUARES,
        batch_size=256,
        steps=1000,
    ),
    Task("Word embeddings", _word_pairs, lambda: parts.two_tables(_WORDS, 16), BITS, 512, 800),
    Task("Character MLP, 5,000 steps", _next_character, _character_mlp, CLASSES, 64, 5000),
]
