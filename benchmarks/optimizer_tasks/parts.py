"""What the development tasks are built from. It suits any Keras backend."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers
from sklearn.datasets import load_sample_image

Examples = tuple[np.ndarray, np.ndarray]
Data = tuple[Examples, Examples]
"""For training, and held out."""

CLASSES = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
BITS = keras.losses.BinaryCrossentropy(from_logits=True)
SQUARES = keras.losses.MeanSquaredError()
CHARACTERS = 96


@dataclass(frozen=True)
class Task:
    name: str
    data: Callable[[], Data]
    model: Callable[[], keras.Model]
    loss: keras.losses.Loss
    batch_size: int
    steps: int
    earlier: Callable[[], Data] | None = None
    """The model is first trained on these, and then judged by its held-out loss."""
    lora_rank: int = 0
    """If set, the earlier weights are frozen, and each matrix gets an adapter."""


def images(name: str, side: int) -> Data:
    """Every training class of a built-in dataset, split by example."""
    from stepsmith.data.images.built_in import load_dataset
    from stepsmith.data.images.dataset import split_examples
    from stepsmith.data.images.preprocessing import Preprocessing, network_inputs

    preprocessing = Preprocessing(height=side, width=side, channels=1)
    parts = split_examples(load_dataset(name, preprocessing=preprocessing).parts["train"])

    def examples(classes) -> Examples:
        labels = np.arange(len(classes)).repeat([len(each.images) for each in classes])
        pixels = np.concatenate([each.images for each in classes])
        return network_inputs(pixels, inverted=name == "omniglot"), labels

    return examples(parts["train"]), examples(parts["test"])


def split(x: np.ndarray, y: np.ndarray) -> Data:
    """The last fifth is held out."""
    cut = len(x) * 4 // 5
    return (x[:cut], y[:cut]), (x[cut:], y[cut:])


def rows(data: Data, start: int, stop: int) -> Data:
    """Some of the training examples, in a fixed shuffle, with all the held-out ones."""
    (x, y), held_out = data
    chosen = np.random.default_rng(0).permutation(len(x))[start:stop]
    return (x[chosen], y[chosen]), held_out


def to_itself(data: Data) -> Data:
    return tuple((x, x) for x, _ in data)


def standardised(x: np.ndarray, y: np.ndarray) -> Data:
    return split(*(((a - a.mean(0)) / a.std(0)).astype("float32") for a in (x, y[:, None])))


def photo(name: str) -> np.ndarray:
    return load_sample_image(name).astype("float32") / 255


def patches(name: str, side: int) -> Data:
    """Patches of one of scikit-learn's photographs, labelled with their cell of an 8×8 grid."""
    pixels, rng = photo(name), np.random.default_rng(0)
    limits = np.array(pixels.shape[:2]) - side
    corners = rng.integers(0, limits, (25_000, 2))
    x = np.stack([pixels[row : row + side, column : column + side] for row, column in corners])
    return split(x, (8 * corners // limits) @ [8, 1])


def windows(text: str, length: int) -> Data:
    """Stretches of characters, each with the characters that follow them."""
    codes = np.frombuffer(" ".join(text.split()).encode("ascii", "ignore"), np.uint8)
    codes = codes.astype("int32").clip(32, 127) - 32
    rows = np.lib.stride_tricks.sliding_window_view(codes, length + 1)[::7]
    return split(rows[:, :-1], rows[:, 1:])


def stack(shape: tuple[int, ...], *parts: layers.Layer, dtype: str = "float32") -> keras.Model:
    return keras.Sequential([keras.Input(shape, dtype=dtype), *parts])


def mlp(shape: tuple[int, ...], widths: list[int], outputs: int, activation="relu") -> keras.Model:
    hidden = [layers.Dense(width, activation) for width in widths]
    return stack(shape, layers.Flatten(), *hidden, layers.Dense(outputs))


def autoencoder(shape: tuple[int, ...], widths: list[int], activation="relu") -> keras.Model:
    flat = mlp(shape, widths, int(np.prod(shape)), activation)
    return stack(shape, flat, layers.Reshape(shape))


def normalised_convnet(shape: tuple[int, ...], filters: list[int], classes: int) -> keras.Model:
    blocks = [
        layer
        for width in filters
        for layer in (
            layers.Conv2D(width, 3, padding="same", use_bias=False),
            layers.MaxPooling2D(),
            # A short memory, so that the statistics have settled by the end of a short run.
            layers.BatchNormalization(momentum=0.8),
            layers.ReLU(),
        )
    ]
    return stack(shape, *blocks, layers.Flatten(), layers.Dense(classes))


class Positions(layers.Layer):
    def build(self, shape) -> None:
        self.table = self.add_weight(shape=shape[1:], initializer="uniform")

    def call(self, x):
        return x + self.table


def transformer(length: int, width: int, blocks: int) -> keras.Model:
    tokens = keras.Input((length,), dtype="int32")
    x = Positions()(layers.Embedding(CHARACTERS, width)(tokens))
    for _ in range(blocks):
        y = layers.LayerNormalization(epsilon=1e-5)(x)
        x += layers.MultiHeadAttention(width // 16, 16)(y, y, use_causal_mask=True)
        y = layers.LayerNormalization(epsilon=1e-5)(x)
        x += layers.Dense(width)(layers.Dense(4 * width, "relu")(y))
    return keras.Model(tokens, layers.Dense(CHARACTERS)(layers.LayerNormalization(epsilon=1e-5)(x)))


def two_tables(rows: int, width: int) -> keras.Model:
    """The product of two embeddings, for a pair of ids."""
    pair = keras.Input((2,), dtype="int32")
    vectors = [layers.Embedding(rows, width)(pair[:, side]) for side in range(2)]
    return keras.Model(pair, layers.Dot(1)(vectors))
