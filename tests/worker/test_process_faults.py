"""Workers and their training processes are killed, frozen and stopped, on Postgres and Redis."""

import resource
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support import servers
from tests.support.endless import ENDLESS, cancel_and_compare_with_an_unbroken_run, stored
from tests.support.service import (
    command,
    descendant,
    environment,
    family_of,
    importing_from,
    is_gone,
    kill,
    service,
)
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CHILD = "stepsmith_worker.child"

# Once, a training process is killed with half of its third checkpoint on the disk.
KILL_WHILE_WRITING = """
import os, pathlib, shutil, sys
marker, copy, written = pathlib.Path(__file__).with_name("killed"), shutil.copyfileobj, []

def half(source, file):
    written.append("checkpoint" in file.name)
    if sum(written) == 3 and not marker.exists():
        marker.touch()
        file.write(source.read(1000))
        file.flush()
        os.kill(os.getpid(), 9)
    copy(source, file)

if "stepsmith_worker.child" in sys.orig_argv:
    shutil.copyfileobj = half
"""


@pytest.fixture
def cluster(postgres, tmp_path):
    with ExitStack() as stack:
        env = environment(
            tmp_path / "home",
            database_url=postgres.new_database(),
            broker_url=stack.enter_context(servers.Redis()).url,
            storage_url=tmp_path / "files",
            lease_seconds=8,
        )
        api = stack.enter_context(service(env, "api"))

        def start_worker(**more):
            return stack.enter_context(command("worker", env=env | more))

        yield SimpleNamespace(
            env=env, api=api, start_worker=start_worker, job_id=api.submit(ENDLESS)
        )


def test_kills_and_a_damaged_checkpoint_change_neither_phi_nor_the_curve(cluster, tmp_path):
    api, job_id = cluster.api, cluster.job_id
    (tmp_path / "sitecustomize.py").write_text(KILL_WHILE_WRITING)
    worker = cluster.start_worker(**importing_from(tmp_path, cluster.env))
    api.get_further(job_id, attempt=2, steps=40)
    assert (tmp_path / "killed").exists()

    child = descendant(worker, CHILD)
    descendant(worker, "stepsmith_worker").kill()
    wait_until(lambda: is_gone(child))  # no orphan
    api.get_further(job_id, attempt=3, steps=40)

    kill(*(everything := family_of(worker)))
    wait_until(lambda: all(map(is_gone, everything)))
    job, storage = stored(cluster.env, job_id)
    storage.write(job.checkpoint_path, storage.read(job.checkpoint_path)[:-8])
    cluster.start_worker()
    api.get_further(job_id, attempt=4, steps=20)
    cancel_and_compare_with_an_unbroken_run(api, cluster.env, job_id)
    for cause in ("was killed", "its worker stopped answering", "Skipping checkpoint"):
        assert cause in api.log(job_id)


def test_a_worker_that_wakes_after_its_lease_writes_nothing(cluster):
    api, job_id = cluster.api, cluster.job_id
    sleeper = cluster.start_worker()
    api.get_further(job_id, attempt=1, steps=30)
    child = descendant(sleeper, CHILD)
    with servers.frozen(*family_of(sleeper)):
        cluster.start_worker()
        api.get_further(job_id, attempt=2, steps=30)
    wait_until(lambda: is_gone(child))
    wait_until(lambda: len(api.http.get("/workers").json()["items"]) == 2)
    assert cancel_and_compare_with_an_unbroken_run(api, cluster.env, job_id)["attempt"] == 2


def test_sigterm_uses_no_try_and_a_full_disk_fails_the_job_with_its_checkpoint_whole(cluster):
    api, job_id = cluster.api, cluster.job_id
    worker = cluster.start_worker(STEPSMITH_TOKEN="sesame")
    api.get_further(job_id, attempt=1, steps=30)
    everything = family_of(worker)
    assert "STEPSMITH_TOKEN" not in descendant(worker, CHILD).environ()
    worker.terminate()
    assert worker.wait(60) == 0
    job = stored(cluster.env, job_id)[0]
    assert (job.status, job.crashes, all(map(is_gone, everything))) == ("queued", 0, True)
    api.wait_for(job_id, lambda job: job["waiting_for"] == "a worker")

    worker = cluster.start_worker(STEPSMITH_STORAGE_WAIT_SECONDS="1")
    api.get_further(job_id, attempt=2, steps=10)
    assert f"Training from step {job.step} " in api.log(job_id)  # no step was lost
    descendant(worker, CHILD).rlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    error = api.wait_for_end(job_id)["error"]
    assert (error["code"], "File too large" in error["message"]) == ("storage", True)
    api.http.post(f"/jobs/{job_id}/resume").raise_for_status()
    api.get_further(job_id, attempt=3, steps=10)
    cancel_and_compare_with_an_unbroken_run(api, cluster.env, job_id)
