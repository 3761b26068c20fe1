"""A job that no fault can come too late for, and the unbroken run to compare it with."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.support.worker_settings import use_worker_settings
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.training.observer import Observer, Stopped
from stepsmith_shared.database import Database
from stepsmith_shared.jobs import get_job
from stepsmith_shared.storage import storage_at
from tests.support.service import THREAD_COUNTS
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

ENDLESS = few_shot(
    task={"image_size": 16},
    model={"kind": "conv4", "filters": 16, "norm": "batch"},
    method={"inner_steps": 1},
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


def unbroken_run(last_step, spec=ENDLESS):
    """Its curves, and its last checkpoint and weights."""
    with pytest.raises(Stopped):
        run_of(parse_spec(spec), unbroken := _Unbroken(last_step)).train()
    return unbroken.series, unbroken.files


def print_unbroken_run(last_step, spec):
    """For a new process, which it sets up as a worker does."""
    use_worker_settings(spec)
    pickle.dump(unbroken_run(last_step, spec), sys.stdout.buffer)


def _unbroken_run_with_the_threads_of(env, last_step, spec):
    if all(env[name] == os.environ[name] for name in THREAD_COUNTS):
        return unbroken_run(last_step, spec)
    # TensorFlow fixes its number of threads for the life of a process.
    script = f"import {__name__} as endless; endless.print_unbroken_run({last_step}, {spec})"
    root = Path(__file__).parents[2]
    return pickle.loads(subprocess.check_output([sys.executable, "-c", script], cwd=root, env=env))


def stored(env, job_id):
    """The job's row, and its storage."""
    database = Database(env["STEPSMITH_DATABASE_URL"])
    with database.read() as connection:
        job = get_job(connection, job_id)
    database.engine.dispose()
    return job, storage_at(env["STEPSMITH_STORAGE_URL"])


def cancel_and_compare_with_an_unbroken_run(api, env, job_id, spec=ENDLESS):
    api.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
    job = api.wait_for_end(job_id)
    assert job["status"] == "cancelled", api.log(job_id)
    curves, files = _unbroken_run_with_the_threads_of(env, job["step"], spec)
    series = api.get(job_id, "/metrics").json()["series"]
    assert {name: curve for name, curve in series.items() if curve["steps"]} == curves
    row, storage = stored(env, job_id)
    assert (storage.read(row.checkpoint_path), api.get(job_id, "/weights").content) == files
    used = {*row.checkpoint_paths, row.weights_path}
    wait_until(lambda: set(storage.files_in(f"jobs/{job_id}")) == used)
    return job
