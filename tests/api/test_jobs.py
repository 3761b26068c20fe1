import json
import re

import pytest
from kombu.transport.sqlalchemy import Channel

from stepsmith.jobs.parsing import parse_spec
from stepsmith_shared import transitions
from tests.support.service import problem
from tests.support.specs import few_shot, optimizer
from tests.support.store import announce, begin_attempt, change, submit


def test_a_posted_job_is_stored_with_its_defaults(http):
    spec = {"name": "'); DROP <b>φ</b>", "task": {"kind": "few_shot", "dataset": "digits"}}
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = http.post("/jobs", content=json.dumps(spec), headers=as_curl_sends_it)
    job = answer.json()
    assert (answer.status_code, job["status"], job["name"]) == (201, "queued", spec["name"])
    assert (job["step"], job["attempt"], job["error"], job["started_at"]) == (0, 0, None, None)
    assert job["spec"] == parse_spec(spec).model_dump(mode="json")
    assert http.get(answer.headers["location"]).json() == job


def test_a_bad_spec_gets_422_naming_the_field_and_makes_no_job(http):
    bodies = {
        "outer.learning_rate": json.dumps(few_shot(outer={"learning_rate": float("nan")})),
        "outer.clip_norm": json.dumps(few_shot(outer={"clip_norm": 12345})).replace(
            "12345", "1e999"
        ),
        "task.ways": json.dumps(few_shot(task={"ways": 11})),
        "method.kind": json.dumps(few_shot(method={"kind": "coordinate_lstm"})),
        "task.shot": json.dumps(few_shot(task={"shot": 1})),
        "name": json.dumps(few_shot(name="\ud800")),
        "spec": "[" * 10_000,
    }
    for field, body in bodies.items():
        document = problem(http.post("/jobs", content=body), 422)
        assert [error["field"] for error in document["errors"]] == [field]
        assert document["detail"].startswith(field)
    problem(http.post("/jobs", content=b" " * 70_000), 413)
    problem(http.post("/jobs", content=iter([b" " * 40_000] * 2)), 413)
    assert http.get("/jobs").json() == {"items": [], "next": None}


def test_an_idempotency_key_makes_one_job(http):
    key = {"Idempotency-Key": "once"}
    first, again = (http.post("/jobs", json=few_shot(), headers=key) for _ in range(2))
    assert first.json() == again.json()
    other = problem(http.post("/jobs", json=few_shot(seed=1), headers=key), 422)
    assert other["code"] == "idempotency_key_reused"
    assert len(http.get("/jobs").json()["items"]) == 1


def test_the_list_pages_newest_first_and_filters_by_status(http, backend):
    ids = [submit(backend).id for _ in range(4)]
    http.post(f"/jobs/{ids[1]}/cancel")
    first = http.get("/jobs?limit=2").json()
    submit(backend)
    second = http.get(f"/jobs?limit=2&cursor={first['next']}").json()
    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None
    assert [job["id"] for job in http.get("/jobs?status=cancelled").json()["items"]] == [ids[1]]
    for query in ("status=done", "limit=0", "cursor=" + "9" * 30):
        assert problem(http.get(f"/jobs?{query}"), 422)["errors"][0]["field"] == query.split("=")[0]


def test_search_ignores_case_unicode_form_and_spaces_around_and_knows_task_kinds(http, backend):
    composed, decomposed = (
        submit(backend, spec=few_shot(name=name)).id for name in ("Übung", "U\u0308BUNG Straße")
    )
    of_an_optimizer = submit(backend, spec=optimizer()).id
    expected = {
        "übung": [decomposed, composed],
        "u\u0308bung": [decomposed, composed],
        "STRASSE": [decomposed],
        "optimizer": [of_an_optimizer],
        "few_shot": [decomposed, composed],
        f" {composed} ": [composed],
        "übungen": [],
    }
    for text, ids in expected.items():
        found = http.get("/jobs", params={"search": text}).json()["items"]
        assert [job["id"] for job in found] == ids, text


def test_queued_jobs_say_what_they_wait_for_and_how_many_are_ahead(http, backend):
    def reasons(query=""):
        return [job["waiting_for"] for job in http.get(f"/jobs?{query}").json()["items"]][::-1]

    worker = announce(backend, "cpu")
    for device in ("auto", "gpu", "auto", "cpu", "auto"):
        submit(backend, spec=few_shot(device=device))
    assert reasons()[:3] == [None, "a GPU worker", "a free worker; 1 job is ahead of it"]
    begin_attempt(backend, worker=worker)
    assert reasons() == [
        None,
        "a GPU worker",
        "a free worker; it is next in the queue",
        "a free CPU worker; 1 job is ahead of it",
        "a free worker; 2 jobs are ahead of it",
    ]
    assert reasons("limit=1") == ["a free worker; 2 jobs are ahead of it"]


def test_cancel_resume_and_delete(http, backend, tmp_path):
    url = f"/jobs/{submit(backend).id}"
    problem(http.post(f"{url}/resume"), 409)
    problem(http.delete(url), 409)
    assert [http.post(f"{url}/cancel").json()["status"] for _ in range(2)] == ["cancelled"] * 2
    assert http.post(f"{url}/resume").json()["status"] == "queued"
    attempt = begin_attempt(backend)
    attempt.save(1, b"checkpoint", b"weights")
    change(backend, transitions.succeed, attempt.job, "{}")
    problem(http.post(f"{url}/cancel"), 409)
    problem(http.post(f"{url}/resume"), 409)
    assert http.delete(url).status_code == 204
    problem(http.get(url), 404)
    assert not list((tmp_path / "files" / "jobs").iterdir())


def test_every_call_on_an_unknown_job_is_404(http):
    paths = http.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path] if "{job_id}" in path]
    assert len(calls) == 9
    for job_id in ("0123456789abcdef", "%00"):
        for method, path in calls:
            assert (
                problem(http.request(method, path.format(job_id=job_id)), 404)["code"]
                == "not_found"
            )


def test_the_openapi_document_defines_all_that_it_refers_to(http):
    answer = http.get("/openapi.json")
    referred = set(re.findall(r"#/components/schemas/([\w-]+)", answer.text))
    assert {"JobSpec", "MetaLstmSpec", "ProblemDocument"} <= referred
    assert referred <= answer.json()["components"]["schemas"].keys()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_every_json_body_of_the_openapi_document_has_examples_that_are_accepted(http):
    document, answers = http.get("/openapi.json").json(), {}
    for path, calls in document["paths"].items():
        body = calls.get("post", {}).get("requestBody", {}).get("content", {})
        if "application/json" in body:
            name = body["application/json"]["schema"]["$ref"].rpartition("/")[2]
            examples = document["components"]["schemas"][name]["examples"]
            answers[path] = {http.post(path, json=each).status_code for each in examples}
    assert {"/jobs", "/sweeps", "/specs/check"} <= answers.keys()
    assert all(statuses in ({200}, {201}) for statuses in answers.values()), answers


def test_polling_health_holds_no_connection_to_the_broker(http, backend):
    for _ in range(3):
        http.get("/health").raise_for_status()
    engine, _ = Channel._engines[backend.settings.broker_url.removeprefix("sqla+")]
    assert engine.pool.checkedout() == 0


def test_health_names_what_is_down(http, tmp_path):
    assert http.get("/health").json()["status"] == "ok"
    (tmp_path / "files").rmdir()
    (tmp_path / "files").touch()
    answer = http.get("/health")
    assert answer.status_code == 503
    assert answer.json()["checks"] == {"database": "ok", "broker": "ok", "storage": "down"}
