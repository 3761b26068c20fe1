"""On the service, features lie in the storage, and go with their dataset."""

import httpx
import pytest

from stepsmith.errors import DatasetUnavailableError
from stepsmith_api.server import serving
from stepsmith_shared.errors import StorageError
from stepsmith_shared.resources import ServiceResources
from tests.support.features import Asker, keys_of, photographs
from tests.support.images import zipped
from tests.support.store import with_settings

pytestmark = pytest.mark.usefixtures("real_backbone")


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/jobs.db"


def resources_of(backend, wait_seconds=0):
    return ServiceResources(backend.database, backend.storage, wait_seconds=wait_seconds)


@pytest.mark.parametrize("in_a_bucket", [False, True])
def test_workers_share_them_and_nothing_outlives_the_dataset(backend, in_a_bucket, request):
    if in_a_bucket:
        backend = with_settings(backend, storage_url=request.getfixturevalue("s3").new_bucket())
    with serving(backend, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=60) as http:
        dataset = http.post("/datasets", content=zipped(photographs(18, classes=3))).json()["id"]
        keys = keys_of(resources_of(backend), dataset)
        first, second, late = (Asker(resources_of(backend), dataset) for _ in range(3))
        (computed,), (read,) = first.of(keys[:6]), second.of(keys[:7])
        assert (second.computed, read[:6].tobytes()) == (keys[6:7], computed.tobytes())
        assert len(backend.storage.files_in(f"datasets/{dataset}/features")) == 2

        def compute_and_lose_the_dataset(name, phi, items):
            results = [late.compute(phi, **item) for item in items]
            http.delete(f"/datasets/{dataset}").raise_for_status()
            assert backend.storage.files_in("datasets") == []
            return results

        late.map = compute_and_lose_the_dataset
        with pytest.raises(DatasetUnavailableError, match="has been deleted"):
            late.of(keys[:8])
    assert backend.storage.files_in("datasets") == []
    assert in_a_bucket or not (backend.storage.folder / "datasets" / dataset).exists()


def test_a_job_waits_for_the_storage_and_then_fails(backend, monkeypatch):
    keys = keys_of(resources_of(backend), "digits")[:2]
    (in_the_way := backend.storage.folder / "datasets").write_bytes(b"")
    with pytest.raises(StorageError, match="could not write datasets/digits/features/dinov2"):
        Asker(resources_of(backend), "digits").of(keys)

    monkeypatch.setattr("stepsmith_shared.retrying.log.warning", lambda *_: in_the_way.unlink())
    for expected in (keys, []):
        (asker := Asker(resources_of(backend, wait_seconds=60), "digits")).of(keys)
        assert asker.computed == expected
