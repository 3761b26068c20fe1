"""Generated requests get no 500, and no answer that the OpenAPI document does not describe."""

import subprocess
import sys
from pathlib import Path

import pytest

import stepsmith
from stepsmith_shared import transitions
from tests.support.images import class_files, names, zipped
from tests.support.model_configs import model_file
from tests.support.specs import few_shot
from tests.support.store import begin_attempt, change, losses

pytestmark = pytest.mark.slow

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


def test_schemathesis_finds_nothing(http, backend, tmp_path):
    sweep = http.post("/sweeps", json={"spec": few_shot(), "values": {"seed": [1, 2]}}).json()
    dataset = http.post("/datasets", content=zipped(class_files(names(2), 6))).json()
    attempt = begin_attempt(backend)
    attempt.append_points([*losses([1, 2]), (3, {"loss": float("nan")})])
    attempt.save(3, b"checkpoint", b"weights", 0.5)
    result = stepsmith.train(few_shot(outer={"steps": 1})).result
    result.learned.curves["loss"][0] = float("inf")
    change(backend, transitions.succeed, attempt.job, result.model_dump_json())
    ids = {"job_id": attempt.job.id, "sweep_id": sweep["id"], "dataset_id": dataset["id"]}
    ids["model_id"] = http.post("/models", content=model_file()).json()["id"]
    known = tmp_path / "known.toml"
    known.write_text("[parameters]\n" + "".join(f'{name} = "{id}"\n' for name, id in ids.items()))

    def run(*before, options):
        command = [Path(sys.executable).with_name("schemathesis"), *before, "run"]
        command += [f"{http.base_url}/openapi.json", "--checks", CHECKS, "--seed", "1"]
        command += [
            "--max-examples",
            "12",
            "--generation-database",
            "none",
            "--request-timeout",
            "120",
            *options,
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:]

    # First what exists, with every parameter; then all calls. A queued job's stream never ends.
    run("--config-file", known, options=["--include-method", "GET", "--phases", "coverage,fuzzing"])
    run(options=["--exclude-path-regex", "events$", "--phases", "fuzzing"])
