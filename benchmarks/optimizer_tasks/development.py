"""The tasks on which the rule's design and its constants are chosen."""

import numpy as np
from sklearn.datasets import make_friedman1

from . import parts, scratch_fashion, scratch_omniglot
from .parts import CLASSES, SQUARES, Data, Task
from .scratch_fashion import CODE, USERS, fashion, ratings
from .scratch_omniglot import MANUAL


def _unscaled_table() -> Data:
    """Columns that are not centred, and whose scales span three powers of ten."""
    x, y = make_friedman1(20_000, 12, noise=0.5, random_state=1)
    rng = np.random.default_rng(0)
    x = (x + rng.uniform(0, 2, 12)) * 10 ** rng.uniform(-1, 2, 12)
    return parts.split(x.astype("float32"), ((y - y.mean()) / y.std())[:, None].astype("float32"))


def _darker_fashion() -> Data:
    return tuple((x**3, (y + 3) % 10) for x, y in parts.rows(fashion(10), 20_000, 21_000))


def _deep_mlp():
    return parts.mlp((10, 10, 1), [96] * 4, 10)


def _text_model():
    return parts.transformer(16, 48, blocks=2)


def _code() -> Data:
    return parts.rows(parts.windows(CODE, 16), 0, 1000)


def _manual() -> Data:
    return parts.windows(MANUAL, 16)


def _earlier_fashion() -> Data:
    return parts.rows(fashion(10), 0, 12_000)


TASKS = [
    *scratch_fashion.TASKS,
    *scratch_omniglot.TASKS,
    Task(
        "Unscaled table", _unscaled_table, lambda: parts.mlp((12,), [96, 96], 1), SQUARES, 128, 800
    ),
    Task(
        "Sparse ratings",
        lambda: ratings(9000),
        lambda: parts.two_tables(9000, 8),
        SQUARES,
        256,
        2000,
    ),
    Task(
        "Deep transformer",
        lambda: parts.windows(MANUAL, 32),
        lambda: parts.transformer(32, 96, blocks=4),
        CLASSES,
        batch_size=8,
        steps=200,
    ),
    Task(
        "Fashion MLP, warm start",
        lambda: parts.rows(fashion(10), 12_000, 20_000),
        _deep_mlp,
        CLASSES,
        batch_size=64,
        steps=300,
        earlier=_earlier_fashion,
    ),
    Task(
        "Ratings, warm start",
        lambda: parts.rows(ratings(), 30_000, 64_000),
        lambda: parts.two_tables(USERS, 12),
        SQUARES,
        batch_size=256,
        steps=300,
        earlier=lambda: parts.rows(ratings(), 0, 30_000),
    ),
    Task("Fashion MLP, fine-tuned", _darker_fashion, _deep_mlp, CLASSES, 32, 100, _earlier_fashion),
    Task("Transformer, fine-tuned", _code, _text_model, CLASSES, 16, 100, _manual),
    Task("Transformer, LoRA", _code, _text_model, CLASSES, 16, 100, _manual, lora_rank=4),
]
