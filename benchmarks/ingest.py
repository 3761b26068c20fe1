"""Upload 6,000 and 60,000 images to a real server, and watch its time, memory and other requests.

The images are random 84×84 colour JPEGs, 600 to a class, as miniImageNet is shaped.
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
import psutil
from PIL import Image
from support.local_service import local_service
from support.tiny import Parser

import stepsmith


def make_archive(path: Path, images: int, in_a_class: int) -> None:
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(images):
            coarse = rng.integers(0, 256, (21, 21, 3), np.uint8)
            Image.fromarray(coarse.repeat(4, 0).repeat(4, 1)).save(jpeg := io.BytesIO(), "JPEG")
            archive.writestr(f"class{number // in_a_class}/{number}.jpg", jpeg.getvalue())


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


if __name__ == "__main__":
    tiny, rows = Parser(__doc__).options().tiny, []
    sizes, in_a_class, settling_seconds = ((40, 80), 20, 0) if tiny else ((6000, 60_000), 600, 5)
    for images in sizes:
        with tempfile.TemporaryDirectory() as folder:
            make_archive(path := Path(folder, "images.zip"), images, in_a_class)
            rows.append(measure(path, settling_seconds))
        assert rows[-1]["images"] == images, "some images were skipped, or taken for copies"
    for name, small in rows[0].items():
        print(f"{name:16} {small:10.1f} {rows[1][name]:10.1f} {rows[1][name] / small:6.1f}×")
