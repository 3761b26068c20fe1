"""What is done with a release's files. Its expected values are what that release gave for these."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

RELEASE = Path(__file__).with_name("0.1.0")
DIGITS = load_digits()
PIXELS = (DIGITS.data / 16).astype(np.float32)
TARGETS = (DIGITS.target / 10).astype(np.float32)


def probabilities(learned):
    classifier = learned.adapt(DIGITS.images[:5], DIGITS.target[:5])
    return classifier.predict_proba(DIGITS.images[10:20])


def errors_on_waves(learned):
    result = learned.evaluate(evaluation={"tasks": 8, "baselines": []})
    return result.learned.curves["query_loss"]


def ten_torch_steps(optimizer, matrix, vector):
    for _ in range(10):
        optimizer.zero_grad()
        (matrix @ vector - 1).square().mean().backward()
        optimizer.step()
    return matrix.detach().numpy()


def ten_keras_steps(model):
    inputs = [PIXELS[:64], PIXELS[64:128, 26:30]] if len(model.inputs) == 2 else PIXELS[:64]
    for _ in range(10):
        model.train_on_batch(inputs, TARGETS[:64])
    return model.get_weights()
