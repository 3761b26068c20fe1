"""A dataset keeps enough pixels for a large network, and gives them by their keys."""

import errno
import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from stepsmith.core.parts import PARTS
from stepsmith.data.images.dataset_file import append_index, pictures_in, read_dataset, read_index
from stepsmith.data.images.pictures import append_picture
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.data.ingest.support import read_support
from stepsmith.errors import DatasetUnavailableError
from stepsmith.resources.base import Resources
from stepsmith.resources.local import LocalResources
from tests.support.images import encoded, smooth, written, zipped

LANCZOS = Image.Resampling.LANCZOS
SIZES = [(300, 260), (224, 224), (129, 60), (128, 128), (84, 84), (100, 500), (200, 180)]
IMAGES = {f"{n % 2}/{n}.img": smooth(n).resize(size) for n, size in enumerate(SIZES)}
IMAGES["1/grey.img"] = smooth(9, 250).convert("L")
FILES = {name: encoded(image, "BMP") for name, image in IMAGES.items()}


def at(side, channels=3):
    return Preprocessing(height=side, width=side, channels=channels)


def joined(dataset, field):
    return np.concatenate([getattr(x, field) for part in PARTS for x in dataset.parts[part]])


def contents(images):
    return sorted(image.tobytes() for image in images)


def built(files):
    return build_dataset_file(io.BytesIO(zipped(files)), out := io.BytesIO()), out


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photos"), FILES)


@pytest.mark.parametrize("seen", [at(32), at(128), at(140, 1), at(224)], ids=lambda x: x.side)
def test_an_image_reaches_a_network_alike_from_every_source(folder, seen):
    expected = contents(seen.pixels(folder / name) for name in FILES)
    with LocalResources() as resources:
        keys = joined(resources.dataset(str(folder), "standard", at(8)), "keys")
        pictures = resources.pictures(str(folder), "standard", keys, seen)
        dataset = resources.dataset(str(folder), "standard", seen)
    np.testing.assert_array_equal(pictures, joined(dataset, "images"))
    assert contents(pictures) == expected
    assert contents(read_support(folder, seen).images) == expected
    assert contents(map(seen.pixels, IMAGES.values())) == expected
    assert contents(seen.pixels(np.asarray(image)) for image in IMAGES.values()) == expected
    assert contents(map(seen.pixels, pictures)) == expected


def test_a_small_network_sees_the_thumbnail_and_a_large_one_all_the_pixels():
    sharp = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    np.testing.assert_array_equal(at(224).pixels(sharp), sharp)
    thumbnail = Image.fromarray(sharp).resize((128, 128), LANCZOS)
    np.testing.assert_array_equal(at(32).pixels(sharp), thumbnail.resize((32, 32), LANCZOS))
    np.testing.assert_array_equal(at(224).pixels(thumbnail), thumbnail.resize((224, 224), LANCZOS))


def test_a_key_changes_with_detail_that_the_thumbnail_lacks():
    image, stored = smooth(20, 224), []
    touched = image.copy()
    touched.putpixel((100, 100), tuple(level ^ 1 for level in image.getpixel((100, 100))))
    for each in (image, touched, image.resize((128, 128), LANCZOS)):
        index, _ = built({"a/0": encoded(each, "BMP"), "b/0": encoded(smooth(21))})
        stored += next(x for part in PARTS for x in index.parts[part] if x.name == "a").pictures
    assert stored[0].digest == stored[2].digest
    assert len({picture.key for picture in stored}) == 3


@pytest.mark.parametrize("names", ["12", "21"])
def test_of_two_files_with_one_thumbnail_the_larger_is_kept_and_stored_once(names):
    image, other = smooth(20, 224), {"b/0": encoded(smooth(21))}
    twins = [encoded(each, "BMP") for each in (image, image.resize((128, 128), LANCZOS))]
    files = {f"a/{name}": twin for name, twin in zip(names, twins, strict=True)}
    index, out = built(files | {"a/3": twins[0]} | other)
    assert image.tobytes() in contents(joined(read_dataset(out, at(224)), "images"))
    assert (index.facts.examples, out.getvalue().count(b"WEBPVP8L")) == (2, 1)


@pytest.mark.parametrize("damaged_byte", [0, 200])
def test_only_a_large_network_reads_the_larger_pictures_and_notices_their_damage(damaged_byte):
    index, out = built(FILES)
    pictures = pictures_in(index.parts)
    first = min(x.larger.offset for x in pictures if x.larger)
    assert first > max(x.offset for x in pictures)
    out.getbuffer()[first + damaged_byte] ^= 0xFF
    assert len(joined(read_dataset(out, at(128)), "images")) == len(FILES)
    with pytest.raises(DatasetUnavailableError, match="damaged"):
        read_dataset(out, at(224))


@pytest.mark.parametrize(("side", "stored", "in_0_1_0"), [(84, 84, 84), (300, 224, 128)])
def test_the_facts_say_what_side_is_stored_and_if_0_1_0_cut_it(side, stored, in_0_1_0):
    index, _ = built({f"{n % 2}/{n}": encoded(smooth(n, side), "BMP") for n in range(6)})
    assert (index.facts.side, index.facts.cut_to_thumbnails) == (stored, False)
    old = append_picture(out := io.BytesIO(), np.zeros((50, in_0_1_0, 3), np.uint8))
    for each in (each for part in PARTS for each in index.parts[part]):
        each.pictures[:] = [old]
    append_index(out, index.model_copy(update={"format_version": 1}))
    facts = read_index(out).facts
    assert (facts.side, facts.cut_to_thumbnails) == (in_0_1_0, side > 128)


def test_images_that_would_fill_the_disk_are_refused_before_one_is_stored(monkeypatch):
    archive = zipped({f"{n % 2}/{n}.jpg": encoded(smooth(n, 224), "JPEG") for n in range(4)})
    room = SimpleNamespace(total=10**9, free=10 * len(archive))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: room)
    with pytest.raises(OSError, match="takes about 995,328 bytes") as raised:
        build_dataset_file(io.BytesIO(archive), out := io.BytesIO())
    assert (raised.value.errno, out.getvalue()) == (errno.ENOSPC, b"")


@pytest.mark.parametrize("name", ["digits", "own"])
def test_threads_get_the_pictures_that_they_ask_for(folder, name):
    name = str(folder) if name == "own" else name
    with LocalResources() as resources, ThreadPoolExecutor(4) as pool:
        dataset = resources.dataset(name, "standard", seen := at(14))
        keys, images = joined(dataset, "keys"), joined(dataset, "images")
        asked = np.random.default_rng(0).integers(0, len(keys), (40, 5))
        got = pool.map(lambda x: resources.pictures(name, "standard", keys[x], seen), asked)
        np.testing.assert_array_equal(list(got), images[asked])


def test_no_keys_give_no_pictures_and_an_unknown_key_is_refused():
    assert Resources().pictures("digits", "standard", [], at(14)).shape == (0, 14, 14, 3)
    with pytest.raises(DatasetUnavailableError, match="no image with the key 'lost'"):
        Resources().pictures("digits", "standard", ["lost"], at(14))
