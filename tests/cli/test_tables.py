"""From a table to predictions. The commands run in this process, which has TensorFlow loaded."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import stepsmith
from stepsmith_cli.main import app
from stepsmith_cli.specs import spec_from
from tests.support.service import problem

SALES = {
    "shop": [f"{shop:03}" for shop in range(20) for _ in range(8)],
    "day": [f"{day}/02/2024" for _ in range(20) for day in range(10, 18)],
    "price": np.random.default_rng(0).normal(size=160).round(2),
}
SALES["sales"] = SALES["price"] * 2 - np.arange(20).repeat(8)
NEW = "shop;day;price;remark\n100;01/03/2024;-0,50;=1+1\n;;;\n007;02/03/2024;1,5;\n"


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_upload_and_two_columns_make_a_job_that_holds_the_table(http, tmp_path, monkeypatch):
    monkeypatch.setenv("STEPSMITH_URL", str(http.base_url))
    pd.DataFrame(SALES).to_csv(tmp_path / "sales.csv", sep=";", decimal=",", index=False)
    uploaded = run("upload", tmp_path / "sales.csv", "--decimal", "comma")
    assert "  shop: text, 20 different\n  day: date" in uploaded.stderr
    assert "160 rows of 4 columns" in run("datasets").stdout
    table = uploaded.stdout.strip()
    columns = "--target", "sales", "--group", "shop", "--order", "day", "--shots", 3
    job = json.loads(run("submit", "--dataset", table, *columns, "--json").stdout)
    task = [job["spec"]["task"][name] for name in ("kind", "target", "group", "order", "shots")]
    assert task == ["table", "sales", "shop", "day", 3]
    assert job["id"] in problem(http.delete(f"/datasets/{table}"), 409)["detail"]


def test_a_target_leaves_a_specs_own_kind_as_it_is():
    spec = spec_from(None, "t.csv", ["task.kind=optimizer"], {"target": "2024"})
    assert spec["task"] == {"kind": "optimizer", "dataset": "t.csv", "target": "2024"}


def test_predict_prints_the_rows_as_they_were_with_the_librarys_predictions(tmp_path):
    task = {"kind": "table", "dataset": SALES, "target": "sales", "group": "shop", "shots": 3}
    small = {"method": {"inner_steps": 1}, "outer": {"steps": 1}, "evaluation": {"baselines": []}}
    learned = stepsmith.train({"task": task, **small}, out=(phi := tmp_path / "phi"))
    (new := tmp_path / "new.csv").write_text(NEW, "utf-8-sig")
    (few := tmp_path / "few.csv").write_text("Sales,shop,day,price\n-40,100,01/02/2024,0.5\n")

    done = run("predict", phi, "--support", few, new)
    assert "stepsmith: no rows are known of shop '007'" in done.stderr
    header, *rows = csv.reader(io.StringIO(done.stdout))
    assert header == ["shop", "day", "price", "remark", "prediction"]
    assert [row[:-1] for row in rows] == [
        ["100", "01/03/2024", "-0,50", "'=1+1"],
        ["007", "02/03/2024", "1,5", ""],
    ]
    adapted = [float(row[-1]) for row in rows]
    with pytest.warns(UserWarning, match="no rows are known"):
        assert adapted == pytest.approx(learned.adapt(few).predict(new))

    lines = run("predict", phi, new, "--json").stdout.splitlines()
    assert adapted[0] < json.loads(lines[0])["prediction"]
