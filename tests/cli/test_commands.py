import json
import socket
import subprocess

import numpy as np
import pytest

import stepsmith
from stepsmith.core.runtime import tf  # noqa: F401 (before Keras, which would load it without oneDNN)
from stepsmith.formats.result import Result
from tests.support.images import encoded, picture, written
from tests.support.servers import free_port
from tests.support.service import STEPSMITH, environment
from tests.support.specs import few_shot

import keras  # isort: skip


@pytest.fixture
def run(tmp_path):
    def run(*arguments, variables=(), **settings):
        env = environment(tmp_path / "home", **settings) | dict(variables)
        return subprocess.run(
            [STEPSMITH, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    return run


def test_train_saves_phi_and_prints_the_comparison(run, tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(few_shot()))
    change = "evaluation.baselines=[adam]"
    done = run("train", "spec.json", "--set", change, "--out", "phi", "--result", "result.json")
    assert done.returncode == 0, done.stderr
    result = Result.model_validate_json((tmp_path / "result.json").read_text())
    assert stepsmith.load(tmp_path / "phi").metadata.step == result.protocol.weights_step
    assert f"{result.baselines[0].mean:.1%}" in done.stdout
    assert result.summary in done.stdout


def on_white(label, number):
    return np.pad(picture(label, number), 1, constant_values=255)


def test_train_on_a_folder_then_predict_and_export(run, tmp_path):
    on_paper = {
        f"pets/{label}/{number}.png": encoded(on_white(label, number))
        for label in ("cat", "犬", "fish\x1b")
        for number in range(10)
    }
    written(tmp_path, on_paper | {"new/dog.png": encoded(on_white("犬", 99)), "new/a.txt": b""})
    spec = {"outer": {"steps": 5}, "evaluation": {"tasks": 2, "baselines": ["no_inner_steps"]}}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    done = run("train", "spec.json", "--dataset", "pets", "--out", "phi")
    assert "new images of the training classes" in done.stdout, done.stderr
    assert stepsmith.load(tmp_path / "phi")._weights.header.preprocessing.invert

    done = run("predict", "phi", "--support", "pets", "new", "--export", "pets.keras")
    assert (done.returncode, "new/a.txt is not a PNG" in done.stderr) == (1, True)
    assert len(done.stderr.splitlines()) == 2  # that, and the export: TensorFlow adds nothing
    path, *ranked = done.stdout.rstrip("\n").split("\t")
    assert (path, ranked[0], set(ranked[::2])) == ("new/dog.png", "犬", {"犬", "cat", r"fish\x1b"})
    pixels = (on_white("犬", 99))[None, ..., None]
    exported = keras.models.load_model(tmp_path / "pets.keras")(pixels)
    assert float(ranked[1]) == pytest.approx(float(exported[0, 2]), abs=1e-3)


@pytest.mark.slow
def test_the_demo_runs_a_job_and_leaves_only_phi(run, tmp_path):
    done = run("demo", database_url=f"sqlite:///{tmp_path}/the-users-own.db")
    assert done.returncode == 0, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["stepsmith-demo.safetensors"]
    assert stepsmith.load(tmp_path / "stepsmith-demo.safetensors").spec.name == "demo"
    verdict = "on 100 new groups: better than one pooled model, fine-tuning the pooled model"
    assert all(words in " ".join(done.stdout.split()) for words in ("is synthetic", verdict))


def test_errors_are_one_line_that_names_the_cause(run, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "bad.json").write_text(json.dumps(few_shot(task={"ways": 11})))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failures = {
            "task.ways": run("train", "bad.json", "--out", "phi"),
            "missing.json": run("train", "missing.json", "--out", "phi"),
            "at least 2 classes": run("train", "home", "--out", "phi"),
            "did you mean digits-few-shot?": run("submit", "digits-fewshot"),
            "did you mean steps?": run(
                "train", "omniglot", "--set", "outer.step=5", "--out", "phi"
            ),
            "FIELD=VALUE": run("submit", "omniglot", "--set", "outer.steps"),
            "start `stepsmith serve`": run("jobs", url=f"http://me:secret@127.0.0.1:{free_port()}"),
            "STEPSMITH_BROKER_URL": run("migrate", broker_url="redis://:secret/x@127.0.0.1:1"),
            "%40": run("migrate", database_url="postgresql://me:x@secret@127.0.0.1:1/db"),
            "is not a stepsmith weights file": run("predict", "bad.json", "--support", ".", "x"),
            "already in use": run("serve", "--port", str(taken.getsockname()[1])),
            "STEPSMITH_LEASE_SECONDS": run("migrate", lease_seconds="soon"),
            "STEPSMITH_DATABASE_URL": run("migrate", database_url="postgres//me:secret@db"),
        }
    for cause, done in failures.items():
        assert done.returncode == 1
        (line,) = done.stderr.splitlines()
        assert cause in line
        assert "secret" not in line


def test_a_wrong_option_is_one_line_too(run):
    done = run("jobs", "--status", "done")
    assert (done.returncode, len(done.stderr.splitlines()), "queued" in done.stderr) == (2, 1, True)


def test_the_examples_are_listed_and_printed(run):
    assert "methods/maml" in run("examples").stdout.split()
    listed = json.loads(run("examples", "--json").stdout)
    assert json.loads(run("examples", "omniglot").stdout) == listed["omniglot"]
