"""Upload a folder of 10 Fashion-MNIST classes, 100 images each, and submit it with no settings.

φ is then compared with the nearest neighbour on pixels, on the same 1,000 test episodes.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from local_service import local_service
from PIL import Image
from train_and_test import report

import stepsmith
from stepsmith.data.images.built_in import load_dataset
from stepsmith.training.statistics import interval


def write_folder(folder: Path) -> None:
    for each in load_dataset("fashion_mnist").parts["train"]:
        (class_folder := folder / each.name.replace("/", " or ")).mkdir(parents=True)
        for number, image in enumerate(each.images[:100]):
            Image.fromarray(image[..., 0]).save(class_folder / f"{number}.png")


def nearest_neighbour(support, queries) -> np.ndarray:
    a, b = (each.images.reshape(len(each.labels), -1).astype(float) for each in (queries, support))
    return support.labels[((a[:, None] - b) ** 2).sum(-1).argmin(1)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_folder(folder := Path(scratch, "clothes"))
        with local_service() as (url, _), stepsmith.Client(url) as client:
            began = time.monotonic()
            task = {"kind": "few_shot", "dataset": client.upload(folder)["id"]}
            job = client.wait(client.submit({"task": task})["id"])
            learned = stepsmith.load(client.download(job["id"], Path(scratch, "phi")))
            print(f"From upload to download: {time.monotonic() - began:.0f} s")
            report(client.result(job["id"]))
        scores = []
        for support, queries in learned.test_episodes(folder, count=1000):
            ours = learned.adapt(*support).predict(queries.images)
            guesses = ours, nearest_neighbour(support, queries)
            scores.append([np.mean(guess == queries.labels) for guess in guesses])
    phi, pixels = np.transpose(scores)
    for name, values in {"φ": phi, "nearest neighbour": pixels, "difference": phi - pixels}.items():
        print(f"{name:20} {interval(values).mean:.4f} ± {interval(values).ci95:.4f}")
