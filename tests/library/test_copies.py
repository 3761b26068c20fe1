"""Re-encoded and resized copies count as one image, and different images stay different."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits

from stepsmith.core import paths
from stepsmith.core.parts import PARTS
from stepsmith.data.images import copies
from stepsmith.data.images.pictures import read_picture
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.errors import InputError
from tests.support.images import class_files, encoded, noise, npz, smooth, zipped

DIGITS = np.round(load_digits().images * 255 / 16).astype(np.uint8)
Filter = Image.Resampling


def sign(number, shift=0):
    pen = ImageDraw.Draw(image := Image.new("RGB", (128, 128), "white"))
    pen.ellipse((4, 4, 124, 124), outline="red", width=14)
    pen.text((38 + shift % 5 * 2, 40 + shift // 5 * 2), str(number), "black", font_size=34)
    return image


def stored(content):
    """The index, and every image that an episode can draw."""
    index = build_dataset_file(io.BytesIO(content), out := io.BytesIO(), folders="separate")
    pictures = [x for part in PARTS for each in index.parts[part] for x in each.pictures]
    return index, [read_picture(out, picture) for picture in pictures]


@pytest.mark.parametrize(
    ("qualities", "labels_differ"),
    [((95, 90, 85), False), ((95, 90, 85), True), ((70, 60, 50), False)],
)
def test_digits_saved_at_three_qualities_are_kept_once(qualities, labels_differ):
    labels = np.random.default_rng(0).integers(5, size=(600, 3))
    files = {
        f"{labels[number, copy * labels_differ]}/{number}-{quality}.jpg": encoded(
            DIGITS[number], "JPEG", quality=quality
        )
        for number in range(600)
        for copy, quality in enumerate(qualities)
    }
    index, images = stored(zipped(files))
    sources = [np.square(DIGITS[:600] - 1.0 * x[..., 0]).sum((1, 2)).argmin() for x in images]
    assert sorted(sources) == list(range(600))
    assert (index.facts.examples, len(index.skipped)) == (600, 1200)
    assert any("in another class" in each.reason for each in index.skipped) == labels_differ
    assert min(len(each.pictures) for each in index.parts["train"]) > 50  # No class takes them all.


@pytest.mark.parametrize(
    ("side", "sampling", "format"),
    [
        (48, Filter.NEAREST, "WEBP"),
        (20, Filter.LANCZOS, "PNG"),
        (29, Filter.NEAREST, "PNG"),
        (36, Filter.BILINEAR, "JPEG"),
        (300, Filter.BICUBIC, "JPEG"),
    ],
)
def test_a_resized_copy_never_lies_in_another_part_and_the_largest_is_kept(side, sampling, format):
    files = {f"train/{n % 2}/{n}.png": encoded(smooth(n)) for n in range(24)}
    for n in range(6):
        files[f"test/{n % 2}/{n}.img"] = encoded(smooth(n).resize((side, side), sampling), format)
    index, images = stored(zipped(files))
    assert sorted(each.path for each in index.skipped) == sorted(list(files)[:6])
    assert len(images) == 24
    assert {x.shape[0] for each in index.parts["test"] for x in each.pictures} == {
        min(max(side, 48), 128)
    }


def test_poor_copies_are_listed_as_skipped_and_the_best_file_is_kept():
    files = {}
    for n in range(30):
        photo = Image.blend(smooth(n, 64), Image.fromarray(noise(n, 64)).convert("RGB"), 0.2)
        files[f"{n % 2}/{n}.png"] = encoded(photo)
        files[f"{n % 2}/{n}.poor.jpg"] = encoded(photo, "JPEG", quality=25)
        files[f"{n % 2}/{n}.half.jpg"] = encoded(photo.resize((32, 32)), "JPEG", quality=50)
    index, images = stored(zipped(files))
    assert index.facts.examples == len(images) == 30
    assert {each.path: each.reason for each in index.skipped} == {
        x: f"is the same image as {x.split('.')[0]}.png" for x in files if x.endswith(".jpg")
    }


def test_copies_are_found_in_arrays_which_do_not_say_how_they_were_saved():
    again = [
        np.asarray(Image.open(io.BytesIO(encoded(x, "JPEG", quality=90)))) for x in DIGITS[:200]
    ]
    assert len(stored(npz(images=[*DIGITS[:200], *again], labels=np.arange(400) % 2))[1]) == 200


def test_hundreds_of_copies_of_one_image_are_one():
    files = {
        f"a/{side}-{quality}.jpg": encoded(smooth(0).resize((side, side)), "JPEG", quality=quality)
        for side in range(40, 60)
        for quality in range(80, 100)
    }
    assert len(stored(zipped(files | class_files("b")))[1]) == 11


def test_no_two_of_the_digits_are_merged():
    assert len(stored(npz(images=DIGITS, labels=load_digits().target))[1]) == len(DIGITS)


@pytest.mark.usefixtures("real_omniglot")
def test_no_two_drawings_of_an_omniglot_alphabet_are_merged():
    with zipfile.ZipFile(paths.data_dir() / "omniglot" / "images_background.zip") as archive:
        files = {x: archive.read(x) for x in archive.namelist() if "/Latin/" in x and ".png" in x}
    assert len(stored(zipped(files))[1]) == len(files) == 520


def test_a_small_mark_or_another_tint_makes_another_image():
    plain = np.asarray(smooth(0, 96)) // 2 + 40
    marked = plain.copy()
    marked[40:44, 40:44] = 255
    tinted = (plain + np.array([20, -10, 0])).astype(np.uint8)
    assert len(stored(npz(images=[plain, marked, tinted], labels=[0, 1, 1]))[1]) == 3


def test_a_small_lamp_of_another_colour_makes_another_image():
    files = {}
    for n in range(12):
        for colour, format in [("red", "PNG"), ("green", "PNG"), ("magenta", "JPEG")]:
            ImageDraw.Draw(image := smooth(n, 96)).ellipse((42, 42, 54, 54), colour)
            files[f"{n % 2}/{n}-{colour}.img"] = encoded(image, format)
    assert len(stored(zipped(files))[1]) == len(files)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_frames_of_a_fixed_camera_are_all_kept(format):
    rng, files = np.random.default_rng(0), {}
    for n in range(60):
        frame = np.asarray(smooth(0, 96)) // 2 + rng.normal(60, 2, (96, 96, 3))
        frame[n : n + 8, 40:48] -= 6 * (n % 3)
        files[f"stain{n % 3}/{n}.img"] = encoded(frame.astype(np.uint8), format)
    assert len(stored(zipped(files))[1]) == 60


def test_a_faint_difference_between_classes_of_one_encoding_is_kept():
    before = np.stack([np.asarray(smooth(n)) // 2 for n in range(10)])
    assert len(stored(npz(images=[*before, *before + 2], labels=np.arange(20) // 10))[1]) == 20


def test_signs_of_one_template_are_kept_apart_and_lose_their_copies():
    files = {
        f"{n % 2}/{n}.{format}": encoded(sign(n), format)
        for n in range(10, 90)
        for format in ("PNG", "JPEG")
    }
    skipped = stored(zipped(files))[0].skipped
    assert len(skipped) >= 76
    for each in skipped:
        assert each.reason == f"is the same image as {each.path.replace('JPEG', 'PNG')}"


def test_images_that_are_all_alike_take_a_few_comparisons_each(monkeypatch):
    compared, compare = [], copies.are_close
    monkeypatch.setattr(copies, "are_close", lambda *two: compared.append(0) or compare(*two))
    rng = np.random.default_rng(0)
    images = DIGITS[0].repeat(3, 0).repeat(3, 1) // 4 * 3 + rng.integers(0, 60, (700, 24, 24))
    files = {
        f"{n % 2}/{n}.jpg": encoded(image.astype(np.uint8), "JPEG", quality=90 + n % 9)
        for n, image in enumerate(images)
    }
    assert len(stored(zipped(files))[1]) == 700
    assert 700 < len(compared) <= 4 * 700


def test_a_class_that_only_copies_another_is_no_second_class():
    files = {"a/0.png": encoded(smooth(0)), "b/0.jpg": encoded(smooth(0), "JPEG")}
    with pytest.raises(InputError, match=r"at least 2 classes.*is the same image as"):
        stored(zipped(files))
