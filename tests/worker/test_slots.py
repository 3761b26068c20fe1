"""Slots, devices and memory. There is no GPU here: a slot is only told that it has one."""

import os
import subprocess
import sys

import joblib
import psutil
import pytest

from stepsmith.core.runtime import fastest, is_tracing_for_xla, tf
from stepsmith_worker.slots import plan_slots
from tests.support.service import command, descendant, environment, importing_from, service
from tests.support.specs import few_shot, optimizer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

FAULTY = """
import os

def aborts(rng):
    os.abort()

def is_greedy(rng):
    import tensorflow as tf
    tf.ones([2**46])
"""


def test_cpu_slots_split_the_cores_evenly(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 7)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(10, 17)))
    gpu, *cpus = plan_slots(3, ["GPU-a"])
    assert [slot.cores for slot in cpus] == [[10, 11], [12, 13], [14, 15]]
    assert [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in (gpu, cpus[0])] == ["GPU-a", "-1"]
    assert {(slot.threads, slot.cores) for slot in plan_slots(9, [])} == {(1, None)}


def test_a_gpu_job_goes_to_a_slot_that_is_pinned_to_its_gpu(tmp_path):
    env = environment(tmp_path) | {"CUDA_VISIBLE_DEVICES": "14,15"}
    with service(env, "serve", "--gpus", "1") as running:
        wait_until(lambda: len(running.http.get("/workers").json()["items"]) == 2)
        job_id = running.submit(few_shot(device="gpu"))
        child = descendant(running.process, "stepsmith_worker.child")
        assert child.environ()["CUDA_VISIBLE_DEVICES"] == "15"
        job = running.wait_for_end(job_id)
        workers = {each["id"]: each for each in running.http.get("/workers").json()["items"]}
    assert (job["error"]["code"], workers[job["worker_id"]]["gpu"]) == ("device_unavailable", "15")


def test_a_sweep_spreads_over_slots_and_is_ranked_on_validation(tmp_path):
    with service(environment(tmp_path, cores=2), "serve", "--cpu-slots", "2") as running:
        wait_until(lambda: len(running.http.get("/workers").json()["items"]) == 2)
        slots = [psutil.Process(x["pid"]) for x in running.http.get("/workers").json()["items"]]
        if joblib.cpu_count() == len(os.sched_getaffinity(0)) > 1:
            assert set(slots[0].cpu_affinity()).isdisjoint(slots[1].cpu_affinity())
        request = {"spec": {"task": {"kind": "sinusoid"}, "evaluation": {"baselines": []}}}
        request["values"] = {"outer.steps": [1, 300]}
        url = running.http.post("/sweeps", json=request).headers["location"]
        wait_until(lambda: running.http.get(url).json()["status"] == "succeeded")
        best, other = running.http.get(url).json()["ranking"]
        curve = running.get(best["jobs"][0], "/metrics").json()["series"]["validation_loss"]
        jobs = running.http.get("/jobs").json()["items"]
    assert (best["values"], best["mean"] < other["mean"]) == ({"outer.steps": 300}, True)
    assert best["mean"] == pytest.approx(min(curve["values"]))
    assert len({job["worker_id"] for job in jobs}) == 2


def test_a_job_that_always_crashes_or_wants_too_much_memory_fails_and_spares_the_worker(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    (info := tmp_path / "faulty-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    entries = "[stepsmith.families]\naborts = faulty:aborts\nis_greedy = faulty:is_greedy\n"
    (info / "entry_points.txt").write_text(entries)
    env = importing_from(tmp_path, environment(tmp_path / "home", max_crashes=2))
    with service(env) as running:
        crashing, greedy = (
            running.wait_for_end(
                running.submit(optimizer() | {"task": {"kind": "optimizer", "family": name}})
            )
            for name in ("aborts", "is_greedy")
        )
    assert (crashing["attempt"], crashing["error"]["code"]) == (2, "crashed")
    assert "gave up after 2 tries" in crashing["error"]["message"]
    assert "Aborted" in crashing["error"]["message"]
    assert (greedy["attempt"], greedy["error"]["code"]) == (1, "out_of_memory")
    assert greedy["worker_id"] == crashing["worker_id"]


def test_a_job_that_passes_its_workers_memory_limit_is_ended(tmp_path):
    env = environment(tmp_path)
    with service(env, "api") as api, command("worker", env=env | {"STEPSMITH_MAX_JOB_GIB": "0.2"}):
        error = api.wait_for_end(api.submit(few_shot()))["error"]
    assert (error["code"], "may use 0.2 GiB" in error["message"]) == ("out_of_memory", True)


def test_training_runs_on_the_device_that_it_is_given():
    script = """
from stepsmith.core.runtime import tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.training import run
from tests.support.specs import few_shot, optimizer
run.device_name = lambda wanted: "/CPU:1"
for spec in (few_shot(outer={"meta_batch": 2, "steps": 2}), optimizer(outer={"steps": 1})):
    job, seen = run_of(parse_spec(spec)), set()
    def estimate(phi, real=job.study.work["estimate"], **item):
        seen.add(tf.ones(2).device[-5:])  # in the thread that runs the task
        return real(phi, **item)
    job.study.work["estimate"] = estimate
    state = job.train()
    print(*seen | {each.device[-5:] for each in [*state.phi.values(), *state.outer_state.values()]})
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["CPU:1", "CPU:1"], done.stderr


def test_on_a_gpu_xla_is_tried_and_given_up_where_it_cannot_compile():
    def is_in_xla():
        return tf.constant(is_tracing_for_xla())

    assert (bool(fastest(is_in_xla, "/GPU:0")()), bool(fastest(is_in_xla, "/CPU:0")())) == (
        True,
        False,
    )
    assert fastest(tf.strings.length, "/GPU:0")(tf.constant("text")) == 4
