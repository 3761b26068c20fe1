"""The demo's last part: the downloaded file in a plain Keras model, beside tuned Adam."""

from pathlib import Path
from typing import Any

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import stepsmith
from stepsmith.training.baselines import TUNED_MOMENTS, search_rate
from stepsmith_cli.terminal import print_table, say

import keras  # isort: skip (after the library, which sets TensorFlow up)

_EXAMPLES, _BATCH_SIZE, _EPOCHS = 1280, 64, 4
_STEPS = _EPOCHS * _EXAMPLES // _BATCH_SIZE


def train_beside_adam(weights: Path) -> None:
    say(f"Training a Keras model for {_STEPS} steps, with the file and with Adam …")
    pixels, labels = load_digits(return_X_y=True)
    x, new_x, y, new_y = train_test_split(pixels / 16, labels, train_size=_EXAMPLES, random_state=0)

    def losses_with(optimizer: Any, seed: int) -> list[float]:
        keras.utils.set_random_seed(seed)
        model = keras.Sequential([keras.layers.Dense(size, "relu") for size in (48, 48)])
        model.add(keras.layers.Dense(10))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(optimizer, loss)
        model.fit(x, y, _BATCH_SIZE, _EPOCHS, verbose=0)
        return [float(loss(y, model(x))), float(loss(new_y, model(new_x)))]

    def merit_of(rate: float) -> tuple[float, float]:
        loss = losses_with(_adam(rate), seed=0)[0]
        return -loss, -loss

    rate, *_ = merits = search_rate(merit_of, -1.5)
    optimizers = {
        "φ, with nothing to tune": stepsmith.load(weights).keras_optimizer(total_steps=_STEPS),
        f"Adam, at the best of {len(merits)} rates ({rate:.2g})": _adam(rate),
    }
    rows = [
        [name, *(f"{loss:.4f}" for loss in losses_with(optimizer, seed=1))]
        for name, optimizer in optimizers.items()
    ]
    print_table(["one run each", "training loss", "held-out loss"], rows)


def _adam(rate: float) -> Any:
    warm_up = _STEPS // 20
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, _STEPS - warm_up, warmup_target=rate, warmup_steps=warm_up
    )
    return keras.optimizers.Adam(schedule, **TUNED_MOMENTS)
