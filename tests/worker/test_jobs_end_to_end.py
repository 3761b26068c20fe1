"""Real jobs, through `stepsmith serve`: a real API, Celery worker and training process."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import stepsmith
from stepsmith.errors import ServiceError
from tests.support.endless import ENDLESS, cancel_and_compare_with_an_unbroken_run
from tests.support.images import class_files, names, zipped
from tests.support.servers import let_crawl
from tests.support.service import STEPSMITH, environment, events, importing_from, is_gone, service
from tests.support.specs import DIVERGING, few_shot, merged, optimizer


@pytest.fixture(scope="module")
def backbone_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("backbones")


@pytest.fixture(scope="module")
def running(tmp_path_factory, backbone_dir):
    env = environment(tmp_path_factory.mktemp("service"), backbone_dir=backbone_dir)
    with service(env) as started:
        yield started


def test_post_a_job_watch_the_curve_download_phi_and_use_it(running, tmp_path):
    job_id = running.submit(
        spec := few_shot(outer={"steps": 600}, evaluation={"baselines": ["adam"]})
    )
    steps, statuses = [], []
    for name, _, data in events(running.http, job_id):
        if name == "status":
            statuses.append(data["status"])
        else:
            steps += data["series"]["loss"]["steps"]
    assert steps == list(range(1, 601))
    assert statuses[-2:] == ["running", "succeeded"]
    assert "Testing adam" in running.get(job_id, "/logs").text

    with stepsmith.Client(str(running.http.base_url)) as client:
        learned, result = (
            stepsmith.load(client.download(job_id, tmp_path / "phi")),
            client.result(job_id),
        )
    here = stepsmith.train(spec, out=tmp_path / "here")
    assert (tmp_path / "here").read_bytes() == (tmp_path / "phi").read_bytes()
    assert (here.metrics, here.result) == (running.get(job_id, "/metrics").json()["series"], result)
    right = [
        predicted == label
        for support, queries in learned.test_episodes()
        for predicted, label in zip(
            learned.adapt(*support).predict(queries.images), queries.labels, strict=True
        )
    ]
    assert sum(right) / len(right) == pytest.approx(result.learned.mean)


def test_an_optimizer_job_trains_an_uploaded_model_on_an_uploaded_table(running, tmp_path):
    import keras

    (tmp_path / "line.csv").write_text("x,y\n" + "".join(f"{n / 7},{n}\n" for n in range(60)))
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    with stepsmith.Client(str(running.http.base_url)) as client:
        dataset, model = client.upload(tmp_path / "line.csv"), client.upload_model(model)
        job = client.submit(
            {
                "task": {"kind": "optimizer", "dataset": dataset["id"], "target": "y"},
                "model": {"kind": "keras", "id": model["id"]},
                "method": {"kind": "adam", "learning_rate": 0.05},
                "outer": {"steps": 1, "meta_batch": 1, "validation_tasks": 2},
                "evaluation": {"tasks": 2, "baselines": []},
            }
        )
        for delete, upload in ((client.delete_model, model), (client.delete_dataset, dataset)):
            with pytest.raises(ServiceError, match=f"job {job['id']} is"):
                delete(upload)
        assert client.wait(job)["status"] == "succeeded"
        result = client.result(job)
    # The first loss is the standardised target's variance, as the uploaded weights are zero.
    assert result.learned.curves["loss"][0] == pytest.approx(1, abs=0.2)
    assert 10**result.learned.mean < 0.01


@pytest.mark.slow
def test_upload_submit_then_evaluate_the_stored_weights_on_other_data(running, tmp_path):
    def stepsmith_command(*arguments):
        env = environment(tmp_path / "home", url=running.http.base_url)
        return subprocess.check_output([STEPSMITH, *arguments], cwd=tmp_path, env=env, text=True)

    (tmp_path / "pets.zip").write_bytes(zipped(class_files(names(15), 4)))
    sizes = {"tasks": 4, "baselines": ["no_inner_steps"]}
    (tmp_path / "spec.json").write_text(json.dumps({"outer": {"steps": 5}, "evaluation": sizes}))
    dataset_id = stepsmith_command("upload", "pets.zip").strip()
    printed = stepsmith_command("submit", "spec.json", "--dataset", dataset_id, "--download", "phi")
    assert "%) on new classes" in printed

    first, task = printed.split()[0], {"kind": "few_shot", "dataset": "digits", "ways": 7}
    again = {"init_from": first, "task": task, "outer": {"steps": 0}, "evaluation": sizes}
    job_id = running.submit(again)
    running.http.delete(f"/jobs/{first}").raise_for_status()  # the new job has its own copy
    assert running.wait_for_end(job_id)["status"] == "succeeded"
    here = stepsmith.load(tmp_path / "phi").evaluate("digits", ways=7, evaluation=sizes)
    assert running.get(job_id, "/result").text == here.model_dump_json()


def test_a_diverging_job_fails_names_the_step_and_keeps_phi(running, tmp_path):
    job = running.wait_for_end(running.submit(DIVERGING))
    assert (job["status"], job["error"]["code"], job["attempt"]) == ("failed", "diverged", 1)
    assert f"at step {job['step']};" in job["error"]["message"]
    assert running.get(job["id"], "/metrics").json()["series"]["loss"]["values"][-1] == "NaN"
    (tmp_path / "phi").write_bytes(running.get(job["id"], "/weights").content)
    assert stepsmith.load(tmp_path / "phi").metadata.step == job["weights_step"] < job["step"]


def test_a_job_without_its_data_says_which_files_to_put_where(running):
    job = running.wait_for_end(running.submit(few_shot(task={"dataset": "omniglot"})))
    assert job["error"]["code"] == "dataset_unavailable"
    assert "images_background.zip and images_evaluation.zip" in job["error"]["message"]


def test_a_job_whose_backbone_is_damaged_names_the_file_and_is_not_retried(running, backbone_dir):
    (file := backbone_dir / "dinov2-base" / "model.safetensors").parent.mkdir()
    file.write_bytes(b"cut short")
    model = {"kind": "backbone", "name": "dinov2-base"}
    job = running.wait_for_end(running.submit(few_shot() | {"model": model}))
    assert (job["error"]["code"], job["attempt"]) == ("backbone_unavailable", 1)
    assert job["error"]["message"].startswith(f"{file} is cut short")


def assert_points_arrive_while_it_runs(running, job_id):
    """The job never ends, so no machine is too fast or too slow for this."""
    with closing(events(running.http, job_id)) as stream:
        batches = (data["series"]["loss"]["steps"] for name, _, data in stream if name == "points")
        steps = next(batches)
        for _ in range(2):
            job = running.get(job_id).json()
            assert job["status"] == "running"
            while steps[-1] <= job["step"]:  # until a step comes that had not been stored yet
                steps += next(batches)
    assert steps == list(range(1, len(steps) + 1))


@pytest.mark.slow
def test_points_arrive_live_and_cancel_resume_and_ctrl_c_lose_nothing(tmp_path):
    """With several threads, where the other tests of jobs have one."""
    # A smaller job would keep its operations on one core.
    large = merged(ENDLESS, {"task": {"image_size": 72}, "model": {"filters": 64}})
    urls = {"database_url": f"sqlite:///{tmp_path}/jobs.db", "storage_url": tmp_path / "files"}
    with service(env := environment(tmp_path, cores=2, max_crashes=1, **urls)) as first:
        job_id = first.submit(large)
        assert_points_arrive_while_it_runs(first, job_id)
        first.get_further(job_id, attempt=1, steps=15)
        first.http.post(f"/jobs/{job_id}/cancel")
        cancelled = first.wait_for_end(job_id)
        assert cancelled["status"] == "cancelled"
        first.http.post(f"/jobs/{job_id}/resume")
        first.get_further(job_id, attempt=2, steps=15)
        assert f"Training from step {cancelled['step']} " in first.log(job_id)

        processes, stream = first.process.children(recursive=True), events(first.http, job_id)
        next(stream)  # an open stream must not hold up the shutdown
        os.killpg(first.process.pid, signal.SIGINT)
        assert first.process.wait(60) == 0
        assert len(processes) == 2
        assert all(map(is_gone, processes))

    with service(env) as second:
        second.get_further(job_id, attempt=3, steps=15)
        assert cancel_and_compare_with_an_unbroken_run(second, env, job_id, large)["attempt"] == 3
        assert " ended: " not in second.log(job_id)  # no attempt counted as a crash
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.slow
def test_a_job_fails_as_stalled_only_once_it_makes_no_progress(tmp_path):
    with service(environment(tmp_path, stall_seconds=10, max_crashes=1)) as running:
        # No validation: on a busy machine, compiling one can take as long as this stall.
        job_id = running.submit(ENDLESS | {"outer": {"steps": 1_000_000}})
        running.get_further(job_id, attempt=1, steps=1)
        child = running.descendant("stepsmith_worker.child")
        let_crawl(child, seconds=12)
        assert running.get(job_id).json()["status"] == "running"
        child.suspend()
        assert running.wait_for_end(job_id)["error"]["code"] == "stalled"
        assert is_gone(child)


@pytest.mark.slow
def test_a_worker_runs_an_installed_family_from_the_pretrained_phi(tmp_path):
    example, site = Path(__file__).parents[2] / "examples" / "own_family", tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, example], check=True)
    task = {"kind": "optimizer", "family": "waves", "workloads": 1, "horizon": 50}
    spec = optimizer(outer={"steps": 2}) | {"init_from": "pretrained", "task": task}
    with service(importing_from(site, environment(tmp_path))) as running:
        job = running.wait_for_end(running.submit(spec))
        assert job["status"] == "succeeded", job["error"]
        details = running.get(job["id"], "/result").json()["details"]
    assert details[0]["workload"].startswith("waves, width")
