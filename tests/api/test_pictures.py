"""The images that a result's gallery names."""

import io

import httpx
import numpy as np
import pytest
from PIL import Image
from s3fs import S3File

from stepsmith_api.server import serving
from tests.support.images import class_files, names, zipped
from tests.support.service import problem
from tests.support.store import held_out_classes, with_settings


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/jobs.db"


def pixels(answer):
    assert answer.headers["content-type"] == "image/png"
    assert answer.headers["cache-control"] == "no-store"
    return np.atleast_3d(Image.open(io.BytesIO(answer.content)))


def test_a_picture_is_read_alone_from_a_bucket_until_its_dataset_goes(backend, s3, monkeypatch):
    backend = with_settings(backend, storage_url=s3.new_bucket(), token="sesame")
    token, fetch, fetched = {"Authorization": "Bearer sesame"}, S3File._fetch_range, []

    def counted(file, start, end):
        fetched.append(end - start)
        return fetch(file, start, end)

    with (
        serving(backend, "127.0.0.1", 0) as url,
        httpx.Client(base_url=url, headers=token, timeout=60) as http,
    ):
        upload = http.post("/datasets", content=zipped(class_files(names(2)))).json()
        cat, _ = held_out_classes(backend, upload["id"])
        first, second = (f"/datasets/{upload['id']}/pictures/{key}" for key in cat.keys)
        assert np.array_equal(pixels(http.get(first)), cat.images[0])
        monkeypatch.setattr(S3File, "_fetch_range", counted)
        assert np.array_equal(pixels(http.get(second)), cat.images[1])
        assert fetched == [cat.images[1].size]
        problem(httpx.get(url + first, timeout=60), 401)
        http.delete(f"/datasets/{upload['id']}").raise_for_status()
        problem(http.get(first), 404)


def test_a_built_in_dataset_has_pictures_and_what_is_missing_is_named(http, backend):
    seven = held_out_classes(backend, "digits")[7]
    found = http.get(f"/datasets/digits/pictures/{seven.keys[3]}")
    assert np.array_equal(pixels(found), seven.images[3])
    for path, (status, cause) in {
        "digits/pictures/other": (410, "no image with the key 'other'"),
        "omniglot/pictures/0": (410, "could not download images_background.zip"),
        "stores/pictures/0": (404, "is a table"),
        f"digits/pictures/{'0' * 65}": (422, "at most 64"),
    }.items():
        assert cause in problem(http.get(f"/datasets/{path}"), status)["detail"]
