import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

from stepsmith.core.parts import PARTS
from stepsmith.data.images import omniglot
from stepsmith.data.images.built_in import load_dataset
from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.images.dataset import split_digest
from stepsmith.errors import DatasetUnavailableError
from stepsmith.resources.base import Resources


@pytest.mark.parametrize(
    ("name", "split"), [(name, split) for name in BUILT_IN for split in BUILT_IN[name]]
)
def test_a_built_in_dataset_is_as_catalogued_with_no_image_in_two_parts(name, split, request):
    if name != "digits":
        request.getfixturevalue(f"real_{name}")
    dataset, facts = load_dataset(name, split), BUILT_IN[name][split]
    for part, classes in dataset.parts.items():
        smallest = min(classes, key=lambda each: len(each.images))
        found = len(classes), sum(len(each.images) for each in classes), smallest.name
        assert (*found, len(smallest.images)) == tuple(dict(facts.splits[part]).values())
    groups = [{each.group or each.name for each in dataset.parts[part]} for part in PARTS]
    assert groups[0].isdisjoint(groups[2]) == facts.unseen_classes
    images = [{x.tobytes() for each in dataset.parts[part] for x in each.images} for part in PARTS]
    assert sum(map(len, images)) == len(set().union(*images))
    keys = [key for part in PARTS for each in dataset.parts[part] for key in each.keys.tolist()]
    assert len(set(keys)) == facts.examples
    if split == "standard":
        last = dataset.parts["test"][-1].subset(slice(20))
        pictures = Resources().pictures(name, split, last.keys, dataset.preprocessing)
        np.testing.assert_array_equal(pictures, last.images)


def test_a_placed_fashion_mnist_file_is_checked_by_its_structure(folder):
    place(folder.with_name("fashion_mnist"), {"train-images-idx3-ubyte.gz": b"<html>"})
    with pytest.raises(DatasetUnavailableError, match=r"should hold .* \(60000, 28, 28\)"):
        load_dataset("fashion_mnist")


def small_archive(alphabets, rename=str, extra=()):
    rng, content = np.random.default_rng(len(alphabets)), io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for alphabet in alphabets:
            for drawing in range(20):
                with archive.open(
                    rename(f"images/{alphabet}/character01/{drawing}.png"), "w"
                ) as file:
                    Image.fromarray(rng.random((35, 35)) < 0.9).save(file, "PNG")
        for name in extra:
            archive.writestr(name, b"litter")
    return content.getvalue()


ALPHABETS = {"images_background.zip": ["Latin", "Hebrew"], "images_evaluation.zip": ["Tibetan"]}
SMALL = {name: small_archive(alphabets) for name, alphabets in ALPHABETS.items()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The empty data folder of an Omniglot of three characters."""
    archives = [
        omniglot.Archive(name, hashlib.md5(content).hexdigest(), len(ALPHABETS[name]))
        for name, content in SMALL.items()
    ]
    monkeypatch.setattr(omniglot, "ARCHIVES", archives)
    monkeypatch.setenv("STEPSMITH_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data" / "omniglot"


def place(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


@pytest.fixture
def served(tmp_path, monkeypatch):
    place(tmp_path / "served", SMALL)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("STEPSMITH_OMNIGLOT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever).start()
        yield tmp_path / "served"
        server.shutdown()


def test_omniglot_is_downloaded_once_and_split_by_alphabet(folder, served):
    dataset = load_dataset("omniglot")
    assert [[each.images.shape for each in dataset.parts[part]] for part in PARTS] == [
        [(20, 28, 28, 1)]
    ] * 3
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == SMALL
    place(served, dict.fromkeys(SMALL, b"no longer served"))
    assert split_digest([load_dataset("omniglot")]) == split_digest([dataset])


def test_a_download_with_the_wrong_checksum_is_not_kept(folder, served):
    place(served, {"images_background.zip": small_archive(["Greek", "Korean"])})
    with pytest.raises(DatasetUnavailableError, match="checksum is wrong"):
        load_dataset("omniglot")
    assert not list(folder.iterdir())


def test_with_no_network_the_error_says_which_files_to_put_where(folder):
    with pytest.raises(DatasetUnavailableError) as caught:
        load_dataset("omniglot")
    for needed in (*SMALL, str(folder), omniglot.SOURCE_URL):
        assert needed in str(caught.value)


@pytest.mark.parametrize(
    "repacked",
    [
        {"extra": ["__MACOSX/images/Latin/character01/._0.png", "images/.DS_Store", "Thumbs.db"]},
        {"rename": lambda name: "wrapped\\" + name.replace("/", "\\")},
    ],
    ids=["macOS", "Windows"],
)
def test_a_repacked_archive_gives_the_same_dataset(folder, repacked):
    place(folder, SMALL)
    clean = split_digest([load_dataset("omniglot")])
    place(
        folder,
        {name: small_archive(alphabets, **repacked) for name, alphabets in ALPHABETS.items()},
    )
    assert split_digest([load_dataset("omniglot")]) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"<html>", "is damaged"), (small_archive(["Latin"]), "should hold 2 characters")],
    ids=["not a zip", "incomplete"],
)
def test_a_placed_file_is_checked_by_its_structure_and_left_alone(folder, content, cause):
    place(folder, SMALL | {"images_background.zip": content})
    with pytest.raises(DatasetUnavailableError, match=cause):
        load_dataset("omniglot")
    assert (folder / "images_background.zip").read_bytes() == content
