"""How well copies of images are found, and at what cost: `python benchmarks/copies.py [SIZE]`.

Within a dataset, copies are found from their pixels. Against a weights file, they are found from
its marks. For both, this prints the share of copies that are found, and how many different images
are taken for copies. It ends with the processor time for SIZE images and for a tenth as many.

The thresholds were chosen on other images (`--development`), and on all of scikit-learn's digits.
The `ARCHIVES` that lie in $STEPSMITH_DATA_DIR are used, and so is Debian's Fashion-MNIST. The
photographs are the Grocery Store dataset (Klasson et al., 2019) and miniImageNet (Vinyals et al.,
2016), each as a zip of class folders.
"""

import io
import time
import zipfile
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits
from support.tiny import Parser

from stepsmith.core import paths
from stepsmith.data.images import fashion_mnist
from stepsmith.data.images.built_in import load_dataset
from stepsmith.data.images.copies import CopyFinder
from stepsmith.data.images.marks import marks_of, recognised
from stepsmith.data.images.sketches import sketches_of
from stepsmith.data.ingest.reading import Decoded

Filter = Image.Resampling
COPIES_OF_A_KIND = 100
LOOK_ALIKES_OF_A_KIND = 200
SMALLEST_SIDE = 8
ARCHIVES = {  # For development, and for reporting.
    "Omniglot": ("omniglot/images_background.zip", "omniglot/images_evaluation.zip"),
    "photographs": ("photos/grocery.zip", "photos/mini_imagenet.zip"),
}


def encoded(image: Image.Image, format: str, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), format, quality=quality)
    return Image.open(file)


def scaled(image: Image.Image, factor: float, filter: Filter) -> Image.Image:
    return image.resize((round(image.width * factor), round(image.height * factor)), filter)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG 85": lambda image: encoded(image, "JPEG", 85),
    "JPEG 75": lambda image: encoded(image, "JPEG", 75),
    "JPEG 50": lambda image: encoded(image, "JPEG", 50),
    "JPEG 30": lambda image: encoded(image, "JPEG", 30),
    "JPEG 75, then PNG": lambda image: encoded(image, "JPEG", 75).copy(),
    "WebP 80": lambda image: encoded(image, "WEBP", 80),
    "×4 nearest": lambda image: scaled(image, 4, Filter.NEAREST),
    "×2 bilinear": lambda image: scaled(image, 2, Filter.BILINEAR),
    "×1.5 bicubic": lambda image: scaled(image, 1.5, Filter.BICUBIC),
    "×0.75 bilinear": lambda image: scaled(image, 0.75, Filter.BILINEAR),
    "×0.5 Lanczos": lambda image: scaled(image, 0.5, Filter.LANCZOS),
    "×0.5, JPEG 75": lambda image: encoded(scaled(image, 0.5, Filter.BICUBIC), "JPEG", 75),
    "×0.5, JPEG 60": lambda image: encoded(scaled(image, 0.5, Filter.BICUBIC), "JPEG", 60),
    "×0.27 Lanczos": lambda image: scaled(image, 0.27, Filter.LANCZOS),
    "×0.6 nearest": lambda image: scaled(image, 0.6, Filter.NEAREST),
}


def collections(size: int, development: bool) -> Iterator[tuple[str, list[Image.Image]]]:
    digits = np.round(load_digits().images[:size] * 255 / 16).astype(np.uint8)
    yield "digits", list(map(Image.fromarray, digits))
    if fashion_mnist.DEBIAN_FOLDER.exists():
        classes = load_dataset("fashion_mnist").parts["validation" if development else "test"]
        images = np.concatenate([each.images[: size // 10, ..., 0] for each in classes])
        yield "Fashion-MNIST", list(map(Image.fromarray, images))
    for name, archives in ARCHIVES.items():
        if (path := paths.data_dir() / archives[not development]).exists():
            with zipfile.ZipFile(path) as archive:
                files = sorted(x for x in archive.namelist() if x.endswith((".png", ".jpg")))
                opened = (Image.open(io.BytesIO(archive.read(x))) for x in files[:size])
                yield name, [x.convert("L" if x.mode == "1" else x.mode) for x in opened]


def scene(seed: int) -> Image.Image:
    blotches = np.random.default_rng(seed).integers(0, 256, (9, 9, 3), np.uint8)
    return Image.fromarray(blotches).resize((96, 96), Filter.BICUBIC)


def lamp(number: int) -> Image.Image:
    image = scene(number // 2)
    ImageDraw.Draw(image).ellipse((42, 42, 54, 54), ("red", "green")[number % 2])
    return image


def sign(number: int) -> Image.Image:
    pen = ImageDraw.Draw(image := Image.new("RGB", (128, 128), "white"))
    pen.ellipse((4, 4, 124, 124), outline="red", width=14)
    pen.text((34, 44), str(100 + number), "black", font_size=34)
    return image


def frame(number: int) -> Image.Image:
    pixels = np.asarray(scene(0)) + np.random.default_rng(number).normal(0, 2, (96, 96, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


LOOK_ALIKES = {"lamps of two colours": lamp, "numbered signs": sign, "a fixed camera": frame}


def originals(images: list[Decoded]) -> list[str]:
    """All have one label, which is the hardest case for keeping different images apart."""
    with CopyFinder() as finder:
        for number, image in enumerate(images):
            finder.add(str(number), image.thumbnail, image.encoding)
        found = finder.originals()
    return [found[str(number)] for number in range(len(images))]


def sketched(images: list[Decoded]) -> np.ndarray:
    return np.concatenate([sketches_of(image.thumbnail[None]) for image in images])


def report_accuracy(name: str, images: list[Image.Image], changes: dict = CHANGES) -> None:
    by_content = {Decoded.of(image).thumbnail.tobytes(): image for image in images}
    images = list(by_content.values())
    plain = [Decoded.of(image) for image in images]
    changes = {k: v for k, v in changes.items() if v(images[0]).width >= SMALLEST_SIDE}
    chosen = np.random.default_rng(0).permutation(len(images))[: COPIES_OF_A_KIND * len(changes)]
    sources = dict(zip(changes, np.array_split(chosen, len(changes)), strict=True))
    copies = [Decoded.of(changes[kind](images[n])) for kind in changes for n in sources[kind]]
    found, sketches = np.array(originals(plain + copies)), sketched(plain)
    by_pixels = found[len(plain) :] == found[chosen]
    marks, ends = marks_of(sketches), np.cumsum([len(each) for each in sources.values()])
    by_kind = np.split(sketched(copies), ends[:-1])
    by_marks = np.concatenate([recognised(each, marks).likely for each in by_kind])
    mistaken = recognised(sketches[::5], marks_of(np.delete(sketches, np.s_[::5]))).likely
    print(f"\n{name}, {len(images)} different images".ljust(43), "pixels   marks")
    shares = (np.array_split(each, len(changes)) for each in (by_pixels, by_marks))
    for kind, pixels, marks in zip(changes, *shares, strict=True):
        print(f"  copies found: {kind:26} {pixels.mean():7.0%} {marks.mean():7.0%}")
    merged = 1 - len(set(found[: len(plain)])) / len(plain)
    print(f"  {'different images taken for copies':40} {merged:7.2%} {mistaken.mean():7.2%}")


def generated(count: int, alike: bool) -> list[Decoded]:
    """One in ten is a JPEG of another. Alike images share a pattern, and differ only in noise."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 200, (1 if alike else count, 4, 4)).repeat(7, 1).repeat(7, 2)
    pixels = (patterns + rng.integers(0, 56, (count, 28, 28))).astype(np.uint8)
    images = [Decoded.of(Image.fromarray(each)) for each in pixels]
    for number in range(0, count - 1, 10):
        images[number + 1] = Decoded.of(encoded(Image.fromarray(pixels[number]), "JPEG", 90))
    return images


def report_cost(size: int, alike: bool) -> None:
    seconds = []
    for count in (size // 10, size):
        images, began = generated(count, alike), time.process_time()
        merged = count - len(set(originals(images)))
        between, sketches = time.process_time(), sketched(images)
        recognised(sketches[: count * 2 // 5], marks_of(sketches[count * 2 // 5 :]))
        seconds.append(np.array([between - began, time.process_time() - between]))
        label = f"{count} {'alike' if alike else 'varied'}, {merged} of {count // 10} merged"
        print(f"  {label:40} {seconds[-1][0]:6.1f}s {seconds[-1][1]:6.1f}s")
    print("  {:40} {:6.1f}× {:6.1f}×".format("ratio", *(seconds[1] / seconds[0])))


if __name__ == "__main__":
    parser = Parser(__doc__, tiny_arguments=["100"])
    parser.add_argument("size", type=int, nargs="?", default=60_000)
    parser.add_argument("--development", action="store_true")
    arguments = parser.options()
    for collection in collections(arguments.size, arguments.development):
        report_accuracy(*collection)
    for name, draw in LOOK_ALIKES.items():
        drawn = [draw(number) for number in range(min(arguments.size, LOOK_ALIKES_OF_A_KIND))]
        report_accuracy(name, drawn, {kind: CHANGES[kind] for kind in ("JPEG 75", "×0.5 Lanczos")})
    print("\nProcessor time".ljust(43), "pixels   marks")
    for alike in (False, True):
        report_cost(arguments.size, alike)
