"""Evaluation is part of the job: a real worker goes on with it after its process is killed."""

from contextlib import suppress

import pytest

import stepsmith
from stepsmith.formats.checkpoint import TrainingState
from stepsmith_shared.errors import MissingFileError
from tests.support.endless import stored
from tests.support.service import environment, service
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SIZES = {"tasks": 500, "baselines": ["no_inner_steps"]}


def items_saved(env, job_id):
    job, storage = stored(env, job_id)
    assert job.status in ("queued", "running"), f"the job {job.status} before it could be killed"
    with suppress(MissingFileError):  # it has just been replaced
        if job.checkpoint_path:
            return len(TrainingState.from_bytes(storage.read(job.checkpoint_path)).evaluated)
    return 0


def kill_once_it_has_saved_more(running, env, job_id, attempt):
    running.wait_for(job_id, lambda job: job["attempt"] == attempt)
    before = items_saved(env, job_id)
    child = running.descendant("stepsmith_worker.child")
    wait_until(lambda: items_saved(env, job_id) > before)
    job = running.wait_for(job_id, lambda job: job["seconds_left"] and job["evaluation_progress"])
    child.kill()
    assert job["phase"] == "evaluating"
    return job["evaluation_progress"]


def test_kills_during_evaluation_neither_fail_the_job_nor_change_its_result(tmp_path):
    urls = {"database_url": f"sqlite:///{tmp_path}/jobs.db", "storage_url": tmp_path / "files"}
    spec = few_shot(evaluation=SIZES)
    with service(env := environment(tmp_path, **urls)) as running:
        job_id = running.submit(spec)
        shares = [kill_once_it_has_saved_more(running, env, job_id, n) for n in (1, 2, 3)]
        assert 0 < shares[0] <= shares[1] <= shares[2] < 1
        job = running.wait_for_end(job_id)
        assert (job["status"], job["attempt"], job["evaluation_progress"]) == ("succeeded", 4, 1)
        unbroken = stepsmith.train(spec).result
        assert running.get(job_id, "/result").text == unbroken.model_dump_json()

        again = running.submit(few_shot(init_from=job_id, outer={"steps": 0}, evaluation=SIZES))
        kill_once_it_has_saved_more(running, env, again, 1)
        assert running.wait_for_end(again)["status"] == "succeeded"
        learned = running.get(again, "/result").json()["learned"]
        assert learned == unbroken.learned.model_dump(mode="json")
