"""A real worker is killed, and then a job is cancelled, while they compute features."""

import re

import pytest

from tests.support.features import photographs
from tests.support.images import zipped
from tests.support.service import environment, service

pytestmark = pytest.mark.slow

IMAGES = 240


def test_features_outlast_a_kill_and_a_cancel_and_serve_the_next_job(tmp_path):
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

        def share_beyond(before, attempt):
            def has_more(job):
                assert not job["finished_at"], running.log(job_id)
                return job["attempt"] == attempt and (job["features_progress"] or 0) > before

            job = running.wait_for(job_id, has_more)
            assert (job["phase"], job["seconds_left"] > 0) == ("computing_features", True)
            return job["features_progress"]

        at_the_kill = share_beyond(0, attempt=1)
        running.descendant("stepsmith_worker.child").kill()
        at_the_cancel = share_beyond(at_the_kill, attempt=2)
        running.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
        assert running.wait_for_end(job_id)["status"] == "cancelled"
        assert "Computing features: " in running.log(job_id)

        again = running.submit(spec)
        assert running.wait_for_end(again)["status"] == "succeeded", running.log(again)
        logs = running.log(job_id) + running.log(again)
        kept = [int(n) / IMAGES for n in re.findall(rf"features of (\d+) of {IMAGES} images", logs)]
        assert 0 == kept[0] < at_the_kill <= kept[1] <= at_the_cancel <= kept[2] < 1
        assert not list(tmp_path.rglob("*.claim"))
        running.http.delete(f"/datasets/{dataset}").raise_for_status()
        assert not list((tmp_path / "files" / "datasets").iterdir())
