"""Learn to fit a coordinate network to a new photograph in five steps.

    python examples/coordinate_network.py photos.zip

The network maps a pixel's position to its colour. Each photograph is a group, and each pixel a row.
"""

import sys
import zipfile

import keras
import numpy as np
from PIL import Image, ImageOps

import stepsmith

SIDE, WIDTH, FREQUENCY = 24, 48, 6


def sine_network():
    """Sine activations, started as by Sitzmann et al. (2020)."""

    def dense(units, bound):
        start = keras.initializers.RandomUniform(-bound, bound)
        return keras.layers.Dense(units, kernel_initializer=start)

    x = position = keras.Input((2,), name="position")
    for bound in (0.5, *[(6 / WIDTH) ** 0.5 / FREQUENCY] * 2):
        x = keras.ops.sin(FREQUENCY * dense(WIDTH, bound)(x))
    return keras.Model(position, dense(3, 0.1)(x))


def read_photographs(path, count=800):
    """[photographs, side, side, 3], from 0 to 1."""
    with zipfile.ZipFile(path) as archive:
        names = sorted(
            x for x in archive.namelist() if x.lower().endswith((".jpg", ".jpeg", ".png"))
        )
        chosen = np.random.default_rng(0).permutation(names)[:count]
        images = (Image.open(archive.open(name)).convert("RGB") for name in chosen)
        return np.array([ImageOps.fit(image, (SIDE, SIDE)) for image in images]) / 255


def as_table(photographs):
    count, side = photographs.shape[:2]
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), -1).reshape(-1, 2)
    return {
        "photograph": np.repeat(np.arange(count), len(grid)),
        "position": np.tile(grid, (count, 1)),
        "colour": photographs.reshape(-1, 3),
    }


def spec_for(photographs):
    task = {"kind": "table", "dataset": as_table(photographs), "judged_on": "support"}
    return {
        "task": task | {"target": "colour", "group": "photograph"},
        "model": sine_network(),
        "evaluation": {"baselines": ["adam"]},
    }


def psnr(learned, photographs):
    """In decibels, for each photograph."""
    table = as_table(photographs)
    fitted = learned.adapt(table).predict(table).reshape(photographs.shape)
    return -10 * np.log10(np.mean((fitted - photographs) ** 2, axis=(1, 2, 3)))


if __name__ == "__main__":
    new, known = np.split(read_photographs(sys.argv[1]), [20])
    trained = stepsmith.train(spec_for(known), out="photographs.safetensors")
    print(trained.result.summary)
    print(f"Adam took {trained.result.baselines[0].settings['steps']} steps from a fresh start.")
    print(f"Five steps fit new photographs to {psnr(trained, new).mean():.1f} dB.")
