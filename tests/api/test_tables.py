import numpy as np
import pandas as pd
import pytest

import stepsmith
from stepsmith.errors import InputError, ServiceError
from stepsmith.resources.base import BUILT_IN_TABLES
from stepsmith_shared.resources import ServiceResources
from tests.support.images import class_files, zipped
from tests.support.service import problem

SALES = "shop;day;sales\n007;01/02/2024;1,5\n<b>;02/02/2024;\n"


def test_a_table_is_described_sampled_loaded_and_deleted(http, backend):
    refusal = problem(http.post("/datasets", content=SALES), 422)
    assert (refusal["code"], "`dates`" in refusal["detail"]) == ("ambiguous_table", True)
    uploaded = http.post("/datasets", params={"dates": "day-first"}, content=SALES)
    table, at = uploaded.json(), uploaded.headers["location"]
    assert (uploaded.status_code, table["kind"], table["rows"]) == (201, "table", 2)
    columns = [(each["name"], each["type"], each["missing"]) for each in table["columns"]]
    assert columns == [("shop", "text", 0), ("day", "date", 0), ("sales", "number", 1)]
    assert http.get(at).json() == http.get("/datasets").json()["items"][-1] == table
    assert http.get(f"{at}/rows").json() == {
        "columns": ["shop", "day", "sales"],
        "rows": [["007", "2024-02-01", "1.5"], ["<b>", "2024-02-02", ""]],
    }
    problem(http.get(f"{at}/samples"), 404)
    job = http.post("/jobs", json={"task": {"kind": "few_shot", "dataset": table["id"]}})
    assert "is a table, but this task needs images" in problem(job, 422)["detail"]

    resources = ServiceResources(backend.database, backend.storage)
    assert resources.table(table["id"], ["shop"]).columns["shop"].values == ["007", "<b>"]
    assert http.delete(at).status_code == 204
    with pytest.raises(InputError, match="there is no table"):
        resources.table_facts(table["id"])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_service_takes_neither_images_nor_a_path_for_a_table(http, backend, tmp_path):
    images = http.post("/datasets", content=zipped(class_files(["a", "b"]))).json()
    assert images["kind"] == "images"
    problem(http.get(f"/datasets/{images['id']}/rows"), 404)
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    resources = ServiceResources(backend.database, backend.storage)
    for name, cause in {images["id"]: "holds images", str(tmp_path / "t.csv"): "no table"}.items():
        with pytest.raises(InputError, match=cause):
            resources.table(name, ["a"])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_built_in_table_is_listed_and_cannot_be_deleted(http, monkeypatch):
    monkeypatch.setitem(BUILT_IN_TABLES, "tiny", lambda: {"a": [1], "b": ["x"]})
    assert http.get("/datasets").json()["items"][-1] == http.get("/datasets/tiny").json()
    assert http.get("/datasets/tiny/rows").json()["rows"] == [["1", "x"]]
    problem(http.delete("/datasets/tiny"), 409)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_client_uploads_frames_and_columns(http):
    with stepsmith.Client(str(http.base_url)) as client:
        frame = pd.DataFrame({"km/h": [1.5, None], "code": ["1", "2"]})
        table = client.upload(frame, table_options={"text": ["code"]})
        assert [(x["name"], x["type"]) for x in table["columns"]] == [
            ("km/h", "number"),
            ("code", "text"),
        ]
        table = client.upload({"images": np.zeros((2, 3, 3)), "labels": [0, 1]})
        assert table["columns"][0]["shape"] == [3, 3]
        with pytest.raises(InputError, match="table option `decimals` is wrong"):
            client.upload(frame, table_options={"decimals": ","})
        with pytest.raises(ServiceError, match="no column 'other'"):
            client.upload(frame, table_options={"text": ["other"]})
