"""The disk of an embedded home fills. It is a real file system, in a mount namespace of its own."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import stepsmith
from stepsmith.errors import ServiceError
from stepsmith_shared import transitions
from tests.support.endless import ENDLESS
from tests.support.images import class_files, names, zipped
from tests.support.servers import program
from tests.support.service import environment, problem, service
from tests.support.store import begin_attempt, change, submit

pytestmark = pytest.mark.slow


class SmallDisk:
    def __init__(self, home, holder):
        self.home, self.from_outside = home, Path(f"/proc/{holder.pid}/root{home}")
        self._enter = [program("nsenter"), "--mount", "--target", str(holder.pid)]

    def serving(self, name, **settings):
        return service(environment(self.home, **settings), name, through=self._enter)

    def fill(self):
        with suppress(OSError), (self.from_outside / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(2**20))


@pytest.fixture
def disk(tmp_path):
    (home := tmp_path / "home").mkdir()
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && read -r _'
    command = [program("unshare"), "--mount", "sh", "-c", script, home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs the right to mount a file system")
        yield SmallDisk(home, holder)


def test_a_job_says_that_the_disk_is_full_and_resumes_once_a_dataset_is_deleted(disk):
    with disk.serving("serve", storage_wait_seconds=0.5) as api:
        job_id = api.submit(ENDLESS)
        archive = zipped(class_files(names(2)))
        dataset_id = api.http.post("/datasets", content=archive).json()["id"]
        # As large as a real one, without the time that reading it would take.
        (disk.from_outside / f"files/datasets/{dataset_id}/images").write_bytes(bytes(16 * 2**20))
        api.wait_for(job_id, lambda job: job["has_weights"])

        disk.fill()
        job = api.wait_for_end(job_id)
        assert job["error"]["code"] == "storage"
        assert "is full" in job["error"]["message"]
        disk.fill()
        health = api.http.get("/health")
        assert (health.status_code, health.json()["checks"]["disk"]) == (503, "down")
        assert "disk" in problem(api.http.post("/datasets", content=archive), 507)["detail"]

        assert api.http.delete(f"/datasets/{dataset_id}").status_code == 204
        assert api.http.get("/health").status_code == 200
        api.http.post(f"/jobs/{job_id}/resume").raise_for_status()
        api.wait_for(job_id, lambda resumed: resumed["step"] > job["step"])
        assert api.log(job_id).count("Training from step 0 ") == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_server_starts_on_a_full_disk_and_deleting_long_curves_frees_it(disk, backend, tmp_path):
    job = submit(backend)
    attempt = begin_attempt(backend)
    series = dict.fromkeys(map(str, range(100)), 1.0)
    attempt.append_points([(step, series) for step in range(1, 15_001)])  # 6 MB
    change(backend, transitions.succeed, attempt.job, "{}")
    unwanted, waiting = submit(backend), submit(backend)
    backend.disk.keep_reserve()
    backend.database.engine.dispose()
    for file in tmp_path.glob("*.db*"):
        shutil.copy(file, disk.from_outside)
    disk.fill()

    with disk.serving("serve") as api, stepsmith.Client(str(api.http.base_url)) as client:
        disk.fill()
        with pytest.raises(ServiceError, match=f"the disk that holds {disk.home} is full"):
            client.submit(ENDLESS)
        token = (disk.from_outside / f"tokens/127.0.0.1-{api.http.base_url.port}").read_text()
        assert api.http.post("/sign-in", data={"token": token}).status_code == 303
        assert client.cancel(unwanted.id)["status"] == "cancelled"
        assert client.job(waiting.id)["attempt"] == 0

        client.delete(job.id)
        assert shutil.disk_usage(disk.from_outside).free > 5 * 2**20
        api.wait_for(waiting.id, lambda job: job["attempt"] == 1)
