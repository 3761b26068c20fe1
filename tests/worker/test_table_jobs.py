"""A table job from upload to prediction, through a real service and the command line."""

import csv
import io
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import stepsmith
from stepsmith_cli.main import app
from tests.support.service import environment, service
from tests.support.tables import shops, table


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_stopped_and_resumed_job_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new = shops(2, seed=1)
    for name, rows in {"sales": shops(), "few": new[9:15], "new": new[7:17:9]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    spec = table("sales.csv", outer={"steps": 1500}, evaluation={"baselines": ["pooled"]})
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    with service(environment(tmp_path / "home")) as running:
        monkeypatch.setenv("STEPSMITH_URL", str(running.http.base_url))
        dataset = run("upload", "sales.csv").strip()
        job_id = run("submit", "spec.json", "--dataset", dataset).strip()
        running.wait_for(job_id, lambda job: job["step"] or job["finished_at"])
        run("cancel", job_id)
        assert running.wait_for_end(job_id)["status"] == "cancelled", running.log(job_id)
        run("resume", job_id)
        assert "new groups" in run("watch", job_id, "--download", "phi")
        curves = running.get(job_id, "/metrics").json()["series"]
        result = running.get(job_id, "/result").text

    here = stepsmith.train(spec)
    assert (curves, result) == (here.metrics, here.result.model_dump_json())
    np.testing.assert_equal(stepsmith.load("phi").phi, here.phi)
    rows = csv.DictReader(io.StringIO(run("predict", "phi", "--support", "few.csv", "new.csv")))
    expected = here.adapt("few.csv").predict("new.csv")
    assert [float(row["prediction"]) for row in rows] == pytest.approx(expected)
