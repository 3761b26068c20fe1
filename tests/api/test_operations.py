"""What an operator sees and sets: workers, figures and limits."""

from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stepsmith_api.server import serving
from stepsmith_shared import transitions
from stepsmith_worker import claiming
from stepsmith_worker.claiming import next_job
from tests.support.service import events, problem
from tests.support.specs import few_shot
from tests.support.store import announce, begin_attempt, change, losses, submit, with_settings
from tests.support.waiting import wait_until

OWN = {"task": {"kind": "optimizer", "family": "waves"}, "device": "gpu"}


def test_a_job_that_no_live_worker_can_run_says_what_it_needs(http, backend):
    url = http.post("/jobs", json=OWN).headers["location"]
    announce(backend, "cpu", ["waves"])
    announce(backend, "gpu")
    announce(backend, "gpu", ["waves"], seconds=-1)
    assert (
        http.get(url).json()["waiting_for"] == "a GPU worker with the task family waves installed"
    )
    able = announce(backend, "gpu", ["waves"])
    assert http.get(url).json()["waiting_for"] is None
    job = next_job(backend, able)
    assert [each["job_id"] for each in http.get("/workers").json()["items"]] == [None, None, job.id]
    assert http.get("/health").json()["workers"] == 3


def test_jobs_go_to_their_device_and_an_idle_gpu_gets_those_that_do_not_mind(backend, monkeypatch):
    gpu_job, first, second, cpu_job = (
        submit(backend, spec=few_shot(device=device)).id
        for device in ("gpu", "auto", "auto", "cpu")
    )
    cpu, gpu = announce(backend, "cpu"), announce(backend, "gpu")
    assert next_job(backend, cpu).id == cpu_job
    meanwhile = []
    head_start = SimpleNamespace(
        sleep=lambda _: meanwhile.extend(next_job(backend, gpu).id for _ in "12")
    )
    monkeypatch.setattr(claiming, "time", head_start)
    assert (next_job(backend, cpu).id, meanwhile) == (second, [gpu_job, first])


def test_prometheus_sees_the_queue_the_leases_and_the_pace(http, backend):
    for spec in (few_shot(), few_shot(), few_shot(), OWN):
        submit(backend, spec=spec)
    announce(backend)
    attempt = begin_attempt(backend)
    attempt.append_points(losses([1, 2]), steps_per_second=9)
    begin_attempt(backend, lease_seconds=-1)
    samples = {
        (sample.name.removeprefix("stepsmith_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }
    expected = {
        ("queue_depth",): 2,
        ("queue_unroutable",): 1,
        ("leases", "held"): 1,
        ("leases", "expired"): 1,
        ("steps_per_second",): 9,
        ("workers", "cpu", "idle"): 1,
    }
    assert expected.items() <= samples.items()
    assert http.get(f"/jobs/{attempt.job.id}").json()["seconds_left"] == 2


def test_a_full_queue_and_too_many_streams_are_refused_until_there_is_room(backend):
    limited = with_settings(backend, max_queued_jobs=2, max_streams=1)
    with serving(limited, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=60) as http:
        key = {"Idempotency-Key": "once"}
        job_id = http.post("/jobs", json=few_shot(), headers=key).json()["id"]
        problem(http.post("/sweeps", json={"spec": few_shot(), "values": {"seed": [1, 2]}}), 429)
        http.post("/jobs", json=few_shot()).raise_for_status()
        assert "at most 2 jobs" in problem(http.post("/jobs", json=few_shot()), 429)["detail"]
        assert http.post("/jobs", json=few_shot(), headers=key).json()["id"] == job_id
        change(backend, transitions.cancel, http.get("/jobs").json()["items"][0]["id"])
        http.post("/jobs", json=few_shot()).raise_for_status()

        next(stream := events(http, job_id))
        problem(http.get(f"/jobs/{job_id}/events"), 429)
        stream.close()
        wait_until(lambda: "stepsmith_open_streams 0" in http.get("/metrics").text)


@pytest.mark.parametrize("path", ["/jobs", "/sweeps"])
def test_nesting_past_the_limit_is_refused(http, path):
    body = '{"spec":' * 17 + "1" + "}" * 17
    assert "the limit is 16" in problem(http.post(path, content=body), 422)["detail"]


def test_many_streams_of_one_job_each_get_every_point_once(http, backend):
    job = submit(backend)
    attempt = begin_attempt(backend)
    streams = [events(http, job.id) for _ in range(10)]
    for step, stream in enumerate(streams, 1):
        attempt.append_points(losses([step]))
        assert next(stream)[2]["series"]["loss"]["steps"] == list(range(1, step + 1))
    change(backend, transitions.succeed, attempt.job, "{}")
    for seen, stream in enumerate(streams, 1):
        parts = [data["series"]["loss"]["steps"] for name, _, data in stream if name == "points"]
        assert [step for part in parts for step in part] == list(range(seen + 1, 11))


def test_jobs_are_found_by_a_part_of_their_name_taken_literally(http, backend):
    ids = [
        submit(backend, spec=few_shot(name=name)).id for name in ("100% Cats", "100 cats", "φ_x")
    ]

    def found(text):
        return [job["id"] for job in http.get("/jobs", params={"search": text}).json()["items"]]

    assert (found("cats"), found("0% c"), found("φ_"), found(ids[1][:12])) == (
        [ids[1], ids[0]],
        [ids[0]],
        [ids[2]],
        [ids[1]],
    )
