"""Small datasets, packed as people pack them."""

import io
import tarfile
import zipfile
import zlib

import numpy as np
from PIL import Image


def picture(label, number, side=12):
    """Those of one label are alike, and no two are the same."""
    pattern = np.random.default_rng(zlib.crc32(label.encode())).integers(0, 2, (4, 4))
    noise = np.random.default_rng([zlib.crc32(label.encode()), number]).integers(0, 50, (side,) * 2)
    return (130 * np.kron(pattern, np.ones((side // 4,) * 2)) + noise).astype(np.uint8)


def encoded(image, format="PNG", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def class_files(labels, examples=10, under="", first=0):
    return {
        f"{under}{label}/{number}.png": encoded(picture(label, number))
        for label in labels
        for number in range(first, first + examples)
    }


def names(count, prefix="class"):
    return [f"{prefix}{number:02}" for number in range(count)]


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files, mode="w:gz"):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def npz(**arrays):
    np.savez_compressed(content := io.BytesIO(), **arrays)
    return content.getvalue()


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def noise(number, side=16):
    return np.random.default_rng([side, number]).integers(0, 256, (side, side), np.uint8)


def smooth(number, side=48):
    """Blotches of colour, as a photograph has them."""
    coarse = np.random.default_rng(number).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def photograph(label, number, side=64):
    """A class's blotches, under light that differs from picture to picture as much as they do."""
    rng = np.random.default_rng([zlib.crc32(label.encode()), number])
    subject = np.asarray(smooth(zlib.crc32(label.encode()), side), float)
    lit = (
        0.5 * subject + rng.uniform(0, 110, 3) + 0.3 * np.asarray(smooth(rng.integers(2**32), side))
    )
    return lit.clip(0, 255).astype(np.uint8)


def photograph_files(labels, examples=8, under="", side=64):
    return {
        f"{under}{label}/{number}.png": encoded(photograph(label, number, side))
        for label in labels
        for number in range(examples)
    }
