"""A task family of your own: small networks that fit sums of waves.

Run this file to meta-train on it here. For a service, install this folder where the workers run,
and post {"task": {"kind": "optimizer", "family": "waves"}}.
"""

import keras
import numpy as np

import stepsmith


def waves(rng: np.random.Generator) -> stepsmith.Workload:
    """Take all randomness from `rng`: a resumed job calls this again, and needs the same answer."""
    frequencies, width = rng.normal(0, 2, (2, 5)), int(rng.integers(16, 65))

    def examples(count: int) -> tuple[np.ndarray, np.ndarray]:
        x = rng.uniform(-1, 1, (count, 2))
        return x, np.sin(x @ frequencies).sum(1, keepdims=True)

    def model() -> keras.Model:
        hidden = [keras.layers.Dense(width, "tanh") for _ in range(2)]
        return keras.Sequential([keras.Input((2,)), *hidden, keras.layers.Dense(1)])

    return stepsmith.Workload(
        model,
        keras.losses.MeanSquaredError(),
        train=examples(2000),
        validation=examples(500),
        test=examples(500),
        name=f"waves, width {width}",
    )


if __name__ == "__main__":
    spec = {
        "init_from": "pretrained",
        "task": {"workloads": 4, "horizon": [100, 300]},
        "outer": {"steps": 50},
        "evaluation": {"baselines": ["adam", "untrained"], "long_tasks": 0},
    }
    trained = stepsmith.train(spec, family=waves, out="waves.safetensors")
    for baseline in trained.result.baselines:
        print(f"Against {baseline.name}: {baseline.verdict}, by {baseline.difference.mean:+.2f}")
