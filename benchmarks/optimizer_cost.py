"""What a training step costs with `stepsmith.pretrained()`, against Keras's Adam, at batch 128.

    python benchmarks/optimizer_cost.py

The two take turns, in compiled steps on random data, and the ratio is the median over the turns.
"""

from statistics import median

import numpy as np
from optimizer_tasks import parts, rivals, suite
from optimizer_tasks.parts import CLASSES, Task, layers, stack
from optimizer_tasks.training import Contender, Subject
from support.tiny import Parser

import stepsmith

TURNS, STEPS = 7, 10


def mnist_convnet():
    convolutions = [layers.Conv2D(filters, 3, activation="relu") for filters in (32, 64)]
    head = [layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(10)]
    return stack((28, 28, 1), *convolutions, layers.MaxPooling2D(), *head)


def cifar_convnet():
    blocks = [
        layer
        for filters in (32, 64, 128)
        for layer in (
            *(layers.Conv2D(filters, 3, padding="same", activation="relu") for _ in range(2)),
            layers.MaxPooling2D(),
        )
    ]
    return stack(
        (32, 32, 3), *blocks, layers.Flatten(), layers.Dense(352, "relu"), layers.Dense(10)
    )


CHEAPEST = "MLP, 784-640-640-10"
MODELS = {
    "Two convolutions and a dense layer, 28×28": mnist_convnet,
    "Six convolutions and a dense layer, 32×32": cifar_convnet,
    "The suite's convnet, with two strided convolutions": suite.million_parameter_convnet,
    CHEAPEST: lambda: parts.mlp((28, 28, 1), [640, 640], 10),
}


def state_floats(contender: Contender) -> int:
    return sum(np.prod(variable.shape) for variable in contender.optimizer.variables)


if __name__ == "__main__":
    tiny, rng = Parser(__doc__).options().tiny, np.random.default_rng(0)
    count, steps = (1, 1) if tiny else (TURNS, STEPS)
    for name, model in MODELS.items():
        examples = rng.random((256, *model().input_shape[1:]), "float32"), rng.integers(0, 10, 256)
        subject = Subject(
            Task(name, lambda both=(examples, examples): both, model, CLASSES, 128, steps)
        )
        if tiny and name != CHEAPEST:  # Compiling takes seconds for each model.
            continue
        adam, phi = rivals.adam(subject), rivals.learned(subject, stepsmith.pretrained())
        turns = [(phi.run(0).seconds, adam.run(0, 1e-3).seconds) for _ in range(count)]
        ours, adams = (1e3 * median(each) / steps for each in zip(*turns, strict=True))
        print(
            f"| {name} | {subject.model.count_params():,} | {adams:.1f} ms | {ours:.1f} ms | "
            f"{median(a / b for a, b in turns):.2f}× | "
            f"{state_floats(phi) / state_floats(adam):.4f}× |"
        )
