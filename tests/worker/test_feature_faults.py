"""A real worker's training process is killed while it computes features."""

import re

import pytest

from tests.support.features import photographs
from tests.support.images import zipped
from tests.support.service import environment, service

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_backbone")]

IMAGES = 240


def test_a_kill_loses_no_saved_features_and_they_go_with_their_dataset(tmp_path):
    with service(environment(tmp_path)) as running:
        archive = zipped(photographs(IMAGES, classes=12))
        dataset = running.http.post("/datasets", content=archive).json()["id"]
        spec = {
            "task": {"kind": "few_shot", "dataset": dataset, "ways": 2, "image_size": 56},
            "model": {"kind": "backbone"},
            "outer": {"steps": 2, "validation_tasks": 2},
            "evaluation": {"tasks": 4, "baselines": []},
        }
        job_id = running.submit(spec)
        job = running.wait_for(job_id, lambda job: job["features_progress"] or job["finished_at"])
        assert job["phase"] == "computing_features", running.log(job_id)
        running.descendant("stepsmith_worker.child").kill()
        assert job["seconds_left"] > 0

        ended, log = running.wait_for_end(job_id), running.log(job_id)
        assert (ended["status"], ended["attempt"]) == ("succeeded", 2), log
        at_first, after_the_kill = map(int, re.findall(rf"features of (\d+) of {IMAGES} ", log))
        assert 0 == at_first < job["features_progress"] <= after_the_kill / IMAGES < 1
        assert re.search(r"Computing features: \d0%, \d+ \w+ left", log)
        assert not list(tmp_path.rglob("*.claim"))
        running.http.delete(f"/datasets/{dataset}").raise_for_status()
        assert not list((tmp_path / "files" / "datasets").iterdir())
