"""Upload a folder of 10 Fashion-MNIST classes, 100 images each, and submit it with no settings.

φ is then compared with the nearest neighbour on pixels, on the same 1,000 test episodes. The
intervals are a job's own, which allow for the images that the episodes share.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from support.local_service import local_service
from support.tiny import TINY_JOB, Parser

import stepsmith
from stepsmith.data.images.built_in import load_dataset
from stepsmith.kinds.few_shot.episodes import Episode
from stepsmith.kinds.few_shot.statistics import Episodes, Misses
from stepsmith_cli.results import print_result

Places = dict[bytes, tuple[int, int]]
"""From an image's pixels to its class and its place in that class."""


def write_folder(folder: Path, images: int) -> Places:
    places = {}
    for label, each in enumerate(load_dataset("fashion_mnist").parts["train"]):
        (class_folder := folder / each.name.replace("/", " or ")).mkdir(parents=True)
        for number, image in enumerate(each.images[:images]):
            Image.fromarray(image[..., 0]).save(class_folder / f"{number}.png")
            places[image.tobytes()] = label, number
    return places


def nearest_neighbour(support, queries) -> np.ndarray:
    a, b = (each.images.reshape(len(each.labels), -1).astype(float) for each in (queries, support))
    return support.labels[((a[:, None] - b) ** 2).sum(-1).argmin(1)]


def make_up_of(episodes: list[Episode], places: Places, task, are_new_classes: bool) -> Episodes:
    def by_class(examples) -> np.ndarray:
        return np.reshape([places[x.tobytes()] for x in examples.images], (task.ways, -1, 2))

    # [episodes, ways, shots + queries, 2]
    found = np.array([np.concatenate(list(map(by_class, each)), 1) for each in episodes])
    return Episodes(found[:, :, 0, 0], found[..., 1], task.shots, are_new_classes)


def compare(learned, episodes: list[Episode], make_up: Episodes) -> None:
    labels = np.array([queries.labels for _, queries in episodes])
    guesses = (
        [learned.adapt(*support).predict(queries.images) for support, queries in episodes],
        [nearest_neighbour(*each) for each in episodes],
    )
    ways = learned.spec.task.ways
    phi, pixels = (Misses.of(each != labels, each, ways) for each in map(np.array, guesses))
    print(f"\nAccuracy on {len(episodes):,} test episodes, with 95% intervals:")
    for name, each in {
        "φ": make_up.accuracy(phi),
        "nearest neighbour": make_up.accuracy(pixels),
        "difference": make_up.accuracy_gain(phi, pixels),
    }.items():
        print(f"{name:20} {each.mean:.1%} ({each.low:.1%} to {each.high:.1%})")


def main() -> None:
    tiny = Parser(__doc__).options().tiny
    images, count, settings = (20, 4, TINY_JOB) if tiny else (100, 1000, {})
    with tempfile.TemporaryDirectory() as scratch:
        places = write_folder(folder := Path(scratch, "clothes"), images)
        with local_service() as (url, _), stepsmith.Client(url) as client:
            began = time.monotonic()
            task = {"kind": "few_shot", "dataset": client.upload(folder)["id"]}
            job = client.wait(client.submit({"task": task} | settings)["id"])
            learned = stepsmith.load(client.download(job["id"], Path(scratch, "phi")))
            print(f"From upload to download: {time.monotonic() - began:.0f} s")
            print_result(result := client.result(job["id"]))
        episodes = list(learned.test_episodes(folder, count=count))
    make_up = make_up_of(episodes, places, learned.spec.task, result.protocol.unseen_classes)
    compare(learned, episodes, make_up)


if __name__ == "__main__":
    main()
