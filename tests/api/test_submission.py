"""What a posted spec is checked against, and what its job is given."""

import pytest

from stepsmith.formats import tensor_file
from stepsmith.resources.base import PRETRAINED_PATH
from stepsmith_shared.storage.layout import first_weights_path
from tests.support.service import problem
from tests.support.specs import optimizer
from tests.support.store import announce, begin_attempt, submit

GIB = 2**30
# About 2 GiB for each task that runs at once.
LARGE = optimizer(task={"width": 1024, "depth": 2, "workloads": 1})


def test_memory_is_estimated_for_the_roomiest_live_worker_with_its_cores(http, backend):
    def check():
        return http.post("/specs/check", json=LARGE)

    announce(backend, threads=1, memory_bytes=64 * GIB, seconds=-1)
    announce(backend, threads=8, memory_bytes=6 * GIB)
    assert "a job may use 6;" in problem(check(), 422)["detail"]
    announce(backend, threads=1, memory_bytes=6 * GIB)
    assert check().status_code == 200
    announce(backend, threads=8, memory_bytes=64 * GIB)
    assert check().status_code == 200


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_job_keeps_the_very_bytes_of_its_init_from(http, backend):
    # A file from before a field was added to the spec: writing it anew would add the field.
    phi, document = tensor_file.decode("weights", PRETRAINED_PATH.read_bytes())
    del document["spec"]["device"]
    older = tensor_file.encode("weights", phi, document)
    source = submit(backend, spec=optimizer())
    begin_attempt(backend).save(1, b"checkpoint", older)
    for name, content in [(source.id, older), ("pretrained", PRETRAINED_PATH.read_bytes())]:
        job = http.post("/jobs", json=optimizer(init_from=name)).raise_for_status().json()
        assert backend.storage.read(first_weights_path(job["id"])) == content
