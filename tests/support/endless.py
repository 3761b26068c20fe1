"""A job that no fault can come too late for, and the unbroken run to compare it with."""

import pytest

from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.training.observer import Observer, Stopped
from stepsmith_shared.database import Database
from stepsmith_shared.jobs import get_job
from stepsmith_shared.storage import storage_at
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

ENDLESS = few_shot(
    task={"image_size": 16},
    model={"kind": "conv4", "filters": 16, "norm": "batch"},
    outer={"steps": 1_000_000, "checkpoint_every": 10, "validate_every": 50},
)


class _Unbroken(Observer):
    def __init__(self, last_step):
        self.last_step, self.step, self.series = last_step, 0, {}

    def on_points(self, step, points):
        self.step = step
        for name, value in points.items():
            curve = self.series.setdefault(name, {"steps": [], "values": []})
            curve["steps"].append(step)
            curve["values"].append(value)

    def on_checkpoint(self, state, weights):
        self.files = state.to_bytes(), weights.to_bytes()

    def keep_going(self):
        return self.step < self.last_step


def stored(env, job_id):
    """The job's row, and its storage."""
    database = Database(env["STEPSMITH_DATABASE_URL"])
    with database.read() as connection:
        job = get_job(connection, job_id)
    database.engine.dispose()
    return job, storage_at(env["STEPSMITH_STORAGE_URL"])


def cancel_and_compare_with_an_unbroken_run(api, env, job_id):
    api.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
    job = api.wait_for_end(job_id)
    assert job["status"] == "cancelled", api.log(job_id)
    unbroken = _Unbroken(job["step"])
    with pytest.raises(Stopped):
        run_of(parse_spec(ENDLESS), unbroken).train()
    series = api.get(job_id, "/metrics").json()["series"]
    assert {name: curve for name, curve in series.items() if curve["steps"]} == unbroken.series
    row, storage = stored(env, job_id)
    assert (
        storage.read(row.checkpoint_path),
        api.get(job_id, "/weights").content,
    ) == unbroken.files
    used = {*row.checkpoint_paths, row.weights_path}
    wait_until(lambda: set(storage.files_in(f"jobs/{job_id}")) == used)
    return job
