import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import stepsmith
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.errors import ServiceError
from stepsmith_api.routes import datasets
from tests.support.images import class_files, written, zipped
from tests.support.service import problem
from tests.support.store import begin_attempt

FILES = class_files(["cat", "犬", "<b>"])


def few_shot_on(dataset, **task):
    return {"task": {"kind": "few_shot", "dataset": dataset, **task}}


@pytest.fixture
def uploaded(http):
    return http.post("/datasets", params={"name": "pets"}, content=zipped(FILES | {"a.txt": b""}))


def test_an_upload_is_described_listed_and_deleted(http, uploaded, tmp_path):
    dataset = uploaded.json()
    assert (uploaded.status_code, dataset["classes"], dataset["examples"]) == (201, 3, 30)
    assert (dataset["name"], dataset["unseen_classes"]) == ("pets", False)
    assert dataset["splits"]["train"]["examples"] == 18
    assert dataset["class_names"]["test"] == ["<b>", "cat", "犬"]
    assert [each["path"] for each in dataset["skipped"]] == ["a.txt"]
    assert http.get(uploaded.headers["location"]).json() == dataset

    newer = http.post("/datasets", content=zipped(FILES)).json()
    first = http.get("/datasets", params={"limit": 1}).json()
    second = http.get("/datasets", params={"cursor": first["next"]}).json()
    listed = [each["id"] for each in first["items"] + second["items"]]
    assert listed == [
        "digits",
        "fashion_mnist",
        "omniglot",
        *BUILT_IN_TABLES,
        newer["id"],
        dataset["id"],
    ]
    assert http.get("/datasets/omniglot").json()["classes"] == 1623

    assert http.delete(f"/datasets/{dataset['id']}").status_code == 204
    problem(http.get(f"/datasets/{dataset['id']}"), 404)
    problem(http.delete("/datasets/%00"), 404)
    problem(http.delete("/datasets/omniglot"), 409)
    assert [path.name for path in (tmp_path / "files" / "datasets").iterdir()] == [newer["id"]]


def test_a_job_fits_itself_to_an_upload_and_holds_it_until_it_ends(http, uploaded, backend):
    dataset_id = uploaded.json()["id"]
    refusal = problem(http.post("/jobs", json=few_shot_on(dataset_id, shots=5)), 422)
    assert "need 6 examples of each class, but the class '<b>' has 2" in refusal["detail"]
    job = http.post("/jobs", json=few_shot_on(dataset_id)).json()
    assert [job["spec"]["task"][field] for field in ("ways", "queries", "image_size")] == [3, 1, 12]
    other = http.post("/jobs", json=few_shot_on("digits", extra_datasets=[dataset_id])).json()
    for each in (job, other):
        assert each["id"] in problem(http.delete(f"/datasets/{dataset_id}"), 409)["detail"]
        http.post(f"/jobs/{each['id']}/cancel")
    http.post(f"/jobs/{job['id']}/resume")
    begin_attempt(backend)
    assert "running" in problem(http.delete(f"/datasets/{dataset_id}"), 409)["detail"]


def test_a_job_and_the_deletion_of_its_dataset_never_both_succeed(http, uploaded):
    dataset_id = uploaded.json()["id"]
    cancelled = http.post("/jobs", json=few_shot_on(dataset_id)).json()["id"]
    http.post(f"/jobs/{cancelled}/cancel")
    with ThreadPoolExecutor() as pool:
        resumed = pool.submit(http.post, f"/jobs/{cancelled}/resume")
        deleted = pool.submit(http.delete, f"/datasets/{dataset_id}")
    assert (resumed.result().status_code, deleted.result().status_code) in [(200, 409), (409, 204)]
    http.post(f"/jobs/{cancelled}/cancel")
    http.delete(f"/datasets/{dataset_id}")
    assert "deleted" in problem(http.post(f"/jobs/{cancelled}/resume"), 409)["detail"]


def test_a_posted_spec_can_name_no_path_or_url(http, tmp_path):
    folder = str(written(tmp_path / "pets", FILES))
    specs = [
        ("task.dataset", few_shot_on(folder)),
        ("task.dataset", few_shot_on(f"file://{folder}")),
        ("task.dataset", few_shot_on(os.path.relpath(folder))),
        ("task.extra_datasets.0.dataset", few_shot_on("digits", extra_datasets=[folder])),
        ("init_from", few_shot_on("digits") | {"init_from": folder}),
    ]
    for field, spec in specs:
        assert problem(http.post("/jobs", json=spec), 422)["errors"][0]["field"] == field


def test_a_bad_upload_is_refused_and_leaves_nothing(http, tmp_path, monkeypatch):
    assert "not a zip" in problem(http.post("/datasets", content=b"hello"), 422)["detail"]
    problem(http.post("/datasets", files={"file": zipped(FILES)}), 415)
    problem(http.post("/datasets?name=a%00", content=zipped(FILES)), 422)
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        head = "POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000000\r\n\r\n"
        connection.sendall(head.encode())  # the answer must not wait for the body
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    monkeypatch.setattr(datasets, "MAX_UPLOAD_BYTES", 1000)
    problem(http.post("/datasets", content=iter([b" " * 600] * 2)), 413)
    assert len(http.get("/datasets").json()["items"]) == 4  # the built-in ones
    assert not list((tmp_path / "files").iterdir())


def test_the_client_uploads_a_folder_without_its_hidden_files(http, tmp_path):
    folder, sent = written(tmp_path / "pets", FILES | {".env": b"SECRET=1"}), []
    with stepsmith.Client(str(http.base_url)) as client:
        dataset = client.upload(folder, on_progress=lambda *progress: sent.append(progress))
        assert client.submit(few_shot_on(dataset["id"]))["status"] == "queued"
        with pytest.raises(ServiceError, match="not a zip"):
            client.upload(folder / ".env")
    assert (dataset["name"], dataset["examples"], sent[-1][0]) == ("pets", 30, sent[-1][1])
    assert dataset["skipped"] == [{"path": ".env", "reason": "is hidden"}]
    assert http.get(f"/datasets/{dataset['id']}").json()["skipped"] == []  # it never arrived


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_folders_of_one_name_are_read_as_the_upload_says(http):
    days = {f"day{n % 2}/{path}": image for n, (path, image) in enumerate(FILES.items())}
    refusal = problem(http.post("/datasets", content=zipped(days)), 422)
    assert refusal["code"] == "ambiguous_layout"
    for folders, classes in {"merge": 3, "separate": 6}.items():
        assert f"`{folders}`" in refusal["detail"]
        answer = http.post("/datasets", params={"folders": folders}, content=zipped(days))
        assert answer.json()["classes"] == classes
