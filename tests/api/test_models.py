import socket

import numpy as np
import pytest

import stepsmith
from stepsmith.data.models.building import build_model
from stepsmith.errors import InputError
from stepsmith.jobs.parsing import parse_spec
from stepsmith_shared import transitions
from stepsmith_shared.leftovers import clean
from stepsmith_shared.resources import ServiceResources
from tests.support.model_configs import (
    SMALL,
    dense,
    described,
    entry,
    model_file,
    sequential,
    small_weights,
)
from tests.support.models import coordinate_network, unbuilt
from tests.support.service import problem
from tests.support.specs import optimizer
from tests.support.store import change

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
FILE = model_file(SMALL, small_weights())


def test_a_model_is_described_listed_and_deleted(http, backend, tmp_path):
    answer = http.post("/models", params={"name": "net"}, content=FILE)
    model = answer.json()
    assert (answer.status_code, model["name"], model["has_weights"]) == (201, "net", True)
    assert (model["parameters"], model["output_shape"], model["layers"]) == (9, [3], 1)
    assert model["inputs"] == [{"name": "x", "shape": [2], "dtype": "float32"}]
    assert http.get(answer.headers["location"]).json() == model

    newer = http.post("/models", content=model_file(sequential(dense()))).json()
    assert (newer["has_weights"], newer["parameters"]) == (False, None)
    first = http.get("/models", params={"limit": 1}).json()
    second = http.get("/models", params={"cursor": first["next"]}).json()
    assert [each["id"] for each in first["items"] + second["items"]] == [newer["id"], model["id"]]
    problem(http.get(f"/datasets/{model['id']}"), 404)

    assert http.delete(f"/models/{model['id']}").status_code == 204
    problem(http.get(f"/models/{model['id']}"), 404)
    problem(http.delete("/models/%00"), 404)
    clean(backend.database, backend.storage, f"models/{newer['id']}")  # as its note will, when due
    kept = tmp_path.glob("files/models/*/model.safetensors")
    assert [path.parent.name for path in kept] == [newer["id"]]


def test_a_key_repeats_an_upload_only_with_the_same_weights(http):
    key = {"Idempotency-Key": "once"}
    first, again = (http.post("/models", content=FILE, headers=key).json() for _ in range(2))
    assert first == again
    other = http.post("/models", content=model_file(SMALL, small_weights(2)), headers=key)
    assert problem(other, 422)["code"] == "idempotency_key_reused"


def test_a_job_holds_its_model_until_it_ends(http, backend):
    model_id = http.post("/models", content=FILE).json()["id"]
    spec = parse_spec(optimizer()).model_dump(mode="json")
    job = change(backend, transitions.submit, spec | {"model": {"kind": "keras", "id": model_id}})
    assert job.id in problem(http.delete(f"/models/{model_id}"), 409)["detail"]
    http.post(f"/jobs/{job.id}/cancel")
    assert http.delete(f"/models/{model_id}").status_code == 204
    assert "model" in problem(http.post(f"/jobs/{job.id}/resume"), 409)["detail"]


@on_sqlite
def test_a_bad_model_is_refused_and_leaves_nothing(http, tmp_path):
    def refusal(content, status=422):
        return problem(http.post("/models", content=content), status)["detail"]

    assert "layer 'f'" in refusal(model_file(sequential(described("Lambda", name="f"))))
    assert "parameters" in refusal(model_file(sequential(entry(10**5), dense(units=10**5))), 413)
    assert "NaN" in refusal(model_file(SMALL, small_weights(np.nan)))
    assert "not plain JSON" in refusal(model_file(sequential(dense("\ud800"))))
    assert "stepsmith upload" in refusal(b"PK\x03\x04" + bytes(100))
    problem(http.post("/models", files={"file": FILE}), 415)
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        head = "POST /models HTTP/1.1\r\nHost: localhost\r\nContent-Length: 300000000\r\n\r\n"
        connection.sendall(head.encode())  # the answer must not wait for the body
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert http.get("/models").json()["items"] == []
    assert not list((tmp_path / "files").iterdir())


@on_sqlite
def test_a_worker_builds_what_the_client_uploaded(http, backend, tmp_path):
    (model := coordinate_network()).save(path := tmp_path / "net.keras")
    with stepsmith.Client(str(http.base_url)) as client:
        uploaded, bare = client.upload_model(path), client.upload_model(unbuilt(), "bare")
        assert [each["name"] for each in client.models()] == ["bare", "net.keras"]
        assert client.model(uploaded) == uploaded
        client.delete_model(bare)
        with pytest.raises(InputError, match="upload_model"):
            client.upload(path)
    resources, points = ServiceResources(backend.database, backend.storage), np.ones((1, 2))
    stored = resources.model(uploaded["id"])
    again = build_model(stored.config, 0, weights=stored.weights)
    np.testing.assert_array_equal(again(points), model(points))
    for name in (bare["id"], str(path), f"../models/{uploaded['id']}"):
        with pytest.raises(InputError, match="there is no model"):
            resources.model(name)


@on_sqlite
def test_a_models_facts_need_none_of_its_weights(http, backend):
    model_id = http.post("/models", content=FILE).json()["id"]
    backend.storage.remove([f"models/{model_id}"])
    stored = ServiceResources(backend.database, backend.storage).model(model_id)
    assert (stored.facts.parameters, stored.weights is not None) == (9, True)
