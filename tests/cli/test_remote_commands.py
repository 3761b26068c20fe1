"""The commands that call a server. The tests play the worker, so no job's pace matters."""

import csv
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

import stepsmith
from stepsmith.core.runtime import tf
from stepsmith_cli.specs import spec_from
from stepsmith_shared import transitions
from tests.support.models import coordinate_network
from tests.support.service import STEPSMITH, command, environment
from tests.support.specs import few_shot
from tests.support.store import announce, begin_attempt, change, losses, submit

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def env(http, tmp_path):
    return environment(tmp_path / "home", url=http.base_url)


@pytest.fixture
def run(env, tmp_path):
    def run(*arguments, status=0):
        options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        done = subprocess.run([STEPSMITH, *arguments], **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def result():
    return stepsmith.train(few_shot(outer={"steps": 1})).result


def succeed(backend, result, merit=0.5):
    attempt = begin_attempt(backend)
    attempt.append_points(losses([1, 2, 3], lambda step: 1 / step if step < 3 else float("nan")))
    attempt.save(3, b"checkpoint", b"weights", merit)
    change(backend, transitions.succeed, attempt.job, result.model_dump_json())


def test_a_job_is_changed_listed_cancelled_resumed_saved_and_deleted(
    run, backend, result, tmp_path
):
    changes = ["--set", "outer.learning_rate=1e-3", "--set", "name=[b]007\u2028"]
    job = json.loads(run("submit", "digits-few-shot", *changes, "--json").stdout)
    assert (job["name"], job["spec"]["outer"]["learning_rate"]) == ("[b]007\u2028", 0.001)
    assert "waiting for a worker" in run("jobs").stdout
    run("cancel", job["id"])
    assert "ended as cancelled" in run("watch", job["id"], status=1).stderr
    row = run("jobs", "--status", "cancelled").stdout.split()
    assert (job["id"] in row, "[b]007" in row) == (True, True)
    assert run("resume", job["id"]).stdout == f"{job['id']} is queued\n"
    succeed(backend, result)
    assert (
        json.loads(run("watch", job["id"], "--json").stdout)["result"]["summary"] == result.summary
    )
    assert "Status is succeeded" in run("logs", job["id"]).stdout

    assert (tmp_path / run("download", job["id"]).stdout.strip()).read_bytes() == b"weights"
    saved = json.loads(
        run("download", job["id"], "--csv", "c.csv", "--tensorboard", "tb", "--json").stdout
    )
    rows = csv.DictReader((tmp_path / saved["csv"]).read_text().splitlines())
    assert [row["loss"] for row in rows] == ["1.0", "0.5", "NaN"]
    _, *events = tf.compat.v1.train.summary_iterator(str(tmp_path / saved["tensorboard"]))
    points = [
        (x.step, x.summary.value[0].tag, str(x.summary.value[0].simple_value)) for x in events
    ]
    assert points == [(1, "loss", "1.0"), (2, "loss", "0.5"), (3, "loss", "nan")]
    run("delete", job["id"])
    assert "there is no job, sweep, dataset or model" in run("delete", job["id"], status=1).stderr


def test_a_terminal_gets_progress_bars(run, env, backend, result, tmp_path):
    job_id = run("submit", "digits-few-shot", "--set", "outer.steps=3").stdout.strip()
    succeed(backend, result)
    near, far = pty.openpty()
    command, shown = [STEPSMITH, "watch", job_id, "--download", "phi"], b""
    with subprocess.Popen(
        command, cwd=tmp_path, env=env | {"TERM": "xterm"}, stdout=far, stderr=far
    ):
        os.close(far)
        # Read as it runs: a terminal that nobody reads fills up, and blocks its writer.
        with suppress(OSError):  # how Linux ends a terminal
            while chunk := os.read(near, 4096):
                shown += chunk
    os.close(near)
    assert all(part in shown.decode() for part in ("━", "3/3", "7/7 bytes", "φ reaches"))


def test_a_sweep_is_submitted_ranked_and_cancelled(run, backend, result):
    over = ["--over", "seed=0,1", "--over", "method.kind=maml,meta_lstm"]
    sweep_id = run("sweep", "--dataset", "digits", *over).stdout.strip()
    for merit in (0.1, 0.5, 0.3):
        succeed(backend, result, merit)
    assert run("cancel", sweep_id).stdout == f"{sweep_id} is cancelled\n"
    done = run("watch", sweep_id, status=1)
    assert [line.split()[:3] for line in done.stdout.splitlines()[2:]] == [
        ["1", "maml", "0.2"],
        ["-", "meta_lstm", "0.5"],
    ]
    assert "has 1 cancelled jobs" in done.stderr


def test_a_sweep_over_tasks_shows_each_apart_with_its_deleted_jobs(run, http, backend, result):
    values = {"task.ways": [2, 4], "outer.steps": [3, 5]}
    sweep = http.post("/sweeps", json={"spec": few_shot(), "values": values}).json()
    for merit in (0.8, 0.9, 0.6, 0.5):
        succeed(backend, result, merit)
    http.delete(f"/jobs/{sweep['ranking'][0]['jobs'][0]}").raise_for_status()
    _, *tasks = run("watch", sweep["id"]).stdout.split("\n\n")
    assert [[line.split()[:3] for line in task.splitlines()[2:]] for task in tasks] == [
        [["1", "2", "5"], ["2", "2", "3"]],
        [["1", "4", "3"], ["2", "4", "5"]],
    ]
    assert tasks[0].split()[-3:] == ["1/1", "(1", "deleted)"]


def test_each_phase_shows_its_progress_and_a_queued_job_its_place(run, env, backend, result):
    job, _ = submit(backend), submit(backend)
    attempt = begin_attempt(backend, worker=announce(backend))
    attempt.report_features(0.4, 180)
    assert "computing features, 40% done, 3 min left" in run("jobs").stdout
    with command("watch", job.id, env=env, stderr=subprocess.PIPE) as watching:
        assert watching.stderr.readline() == "40/100 percent: computing features, 3 min left\n"
        attempt.report_features(1.0, 0.0)
        assert watching.stderr.readline() == "100/100 percent: computing features\n"
        assert watching.stderr.readline() == "0/20 steps: starting\n"
    attempt.append_points(losses(range(1, 21)))
    attempt.report_evaluation(0.25, 90)
    listed = run("jobs").stdout
    assert "evaluating, 25% done, 90 s left" in listed
    assert "waiting for a free worker; it is next in the queue" in listed
    with command("watch", job.id, env=env, stderr=subprocess.PIPE) as watching:
        assert watching.stderr.readline() == "20/20 steps: trained, loss 10.5\n"
        assert watching.stderr.readline() == "25/100 percent: evaluating, 90 s left\n"
        attempt.report_evaluation(0.5, 60)
        assert watching.stderr.readline() == "50/100 percent: evaluating, 60 s left\n"
        change(backend, transitions.succeed, attempt.job, result.model_dump_json())
        assert watching.wait() == 0


def test_workers_datasets_and_health_are_shown(run, backend):
    worker = announce(backend)
    assert worker.id in run("workers").stdout
    assert json.loads(run("datasets", "--json").stdout)[0]["id"] == "digits"
    assert "omniglot" in run("datasets").stdout
    assert "live workers: 1" in run("health").stdout
    assert json.loads(run("health", "--json").stdout)["workers"] == 1


def test_a_model_is_uploaded_listed_and_deleted(run, tmp_path):
    coordinate_network().save(tmp_path / "net.keras")
    sent = run("upload", "net.keras", "--no-weights")
    assert sent.stderr.startswith("6 layers and 123 parameters, without weights")
    assert "net.keras" in run("models").stdout
    assert "is deleted" in run("delete", sent.stdout.strip()).stderr


def test_the_model_option_takes_the_place_of_the_specs_model(database_url):
    spec = spec_from("digits-few-shot", None, [], model="0012345678901234")
    assert spec["model"] == {"kind": "keras", "id": "0012345678901234"}
