"""Upload 6,000 and 60,000 images to a real server, and watch its time, memory and other requests.

The images are random 84×84 colour JPEGs, 600 to a class, as miniImageNet is shaped. A second
table has the bytes that a large photograph takes in storage, and the processor time to read it.
Those are random crops of scikit-learn's two photographs, enlarged, with a sensor's noise added.
"""

import io
import statistics
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pillow_heif
import psutil
from PIL import Image
from sklearn.datasets import load_sample_images
from support.local_service import local_service
from support.tiny import Parser

import stepsmith
from stepsmith.data.images.dataset_file import pictures_in
from stepsmith.data.ingest.build import build_dataset_file

PHOTOGRAPHS = [  # The format, the size, and how many.
    ("JPEG", (128, 128), 200),
    ("JPEG", (640, 480), 200),
    ("JPEG", (4032, 3024), 6),
    ("HEIF", (4032, 3024), 6),
    ("AVIF", (4032, 3024), 6),
]
SAVING = {
    "JPEG": {"quality": 90},
    "HEIF": {"quality": 45, "tile_size": 512, "enc_params": {"preset": "ultrafast"}},
    "AVIF": {"quality": 70, "speed": 10},
}


def make_archive(path: Path, images: int, in_a_class: int) -> None:
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(images):
            coarse = rng.integers(0, 256, (21, 21, 3), np.uint8)
            Image.fromarray(coarse.repeat(4, 0).repeat(4, 1)).save(jpeg := io.BytesIO(), "JPEG")
            archive.writestr(f"class{number // in_a_class}/{number}.jpg", jpeg.getvalue())


def make_photographs(folder: Path, format: str, size: tuple[int, int], count: int) -> None:
    rng, samples = np.random.default_rng(0), load_sample_images().images
    noise = rng.integers(-4, 5, (size[1], size[0], 3), np.int16)
    for number in range(count):
        left, top = rng.integers(0, 200), rng.integers(0, 90)
        box = left, top, left + rng.integers(340, 440), top + rng.integers(260, 330)
        crop = Image.fromarray(samples[number % 2]).crop(box).resize(size)
        (path := folder / str(number % 2) / str(number)).parent.mkdir(exist_ok=True)
        noisy = (np.asarray(crop) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(path, format, **SAVING[format])


def report_photographs(format: str, size: tuple[int, int], count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_photographs(Path(folder), format, size, count)
        files = sum(path.stat().st_size for path in Path(folder).glob("*/*"))
        began = time.process_time()
        index = build_dataset_file(Path(folder), out := io.BytesIO())
        seconds = time.process_time() - began
    pictures = pictures_in(index.parts)
    larger = sum(picture.larger.length for picture in pictures if picture.larger) / len(pictures)
    print(
        f"{format} {size[0]:4}×{size[1]:<4} {files / count / 1e3:7.0f} kB a file, "
        f"{out.tell() / len(pictures) / 1e3:4.0f} kB stored ({larger / 1e3:3.0f} kB at 224 px), "
        f"{seconds / count * 1e3:6.1f} ms"
    )


def reader_megabytes(server: psutil.Process) -> float:
    with suppress(psutil.Error):
        for child in server.children():
            if "stepsmith_api.ingestion" in child.cmdline():
                return child.memory_info().rss / 1e6
    return 0


def measure(path: Path, settling_seconds: float) -> dict[str, float]:
    with (
        local_service() as (url, server),
        stepsmith.Client(url) as client,
        httpx.Client(base_url=url, trust_env=False) as http,
        ThreadPoolExecutor(1) as pool,
    ):
        time.sleep(settling_seconds)  # the worker is still starting
        http.get("/jobs")
        began, waits, api, reader = time.monotonic(), [], 0.0, 0.0
        upload = pool.submit(client.upload, path)
        while not upload.done():
            waits.append(http.get("/jobs").elapsed.total_seconds() * 1000)
            api = max(api, server.memory_info().rss / 1e6)
            reader = max(reader, reader_megabytes(server))
            time.sleep(0.05)
        return {
            "images": upload.result()["examples"],
            "archive MB": path.stat().st_size / 1e6,
            "seconds": time.monotonic() - began,
            "API MB": api,
            "reader MB": reader,
            "median wait ms": statistics.median(waits),
            "longest wait ms": max(waits),
        }


def report_uploads(tiny: bool) -> None:
    rows = []
    sizes, in_a_class, settling_seconds = ((40, 80), 20, 0) if tiny else ((6000, 60_000), 600, 5)
    for images in sizes:
        with tempfile.TemporaryDirectory() as folder:
            make_archive(path := Path(folder, "images.zip"), images, in_a_class)
            rows.append(measure(path, settling_seconds))
        assert rows[-1]["images"] == images, "some images were skipped, or taken for copies"
    for name, small in rows[0].items():
        print(f"{name:16} {small:10.1f} {rows[1][name]:10.1f} {rows[1][name] / small:6.1f}×")


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument("--photographs", action="store_true", help="only the second table")
    options = parser.options()
    if not options.photographs:
        report_uploads(options.tiny)
    pillow_heif.register_heif_opener()
    for row in [(format, (256, 192), 2) for format in SAVING] if options.tiny else PHOTOGRAPHS:
        report_photographs(*row)
