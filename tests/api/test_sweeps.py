import json

import pytest

from stepsmith_shared import transitions
from tests.support.service import problem
from tests.support.specs import few_shot, optimizer
from tests.support.store import begin_attempt, change

SWEEP = {
    "name": "rates",
    "spec": few_shot(),
    "values": {"outer.learning_rate": [0.1, 0.2, 0.3], "seed": [0, 1]},
}


def finish(backend, merit, succeeds=True):
    attempt = begin_attempt(backend)
    attempt.save(1, b"checkpoint", b"weights", merit)
    ending = (transitions.succeed, "{}") if succeeds else (transitions.fail, "storage", "is full")
    change(backend, ending[0], attempt.job, *ending[1:])


@pytest.mark.parametrize(("spec", "sign"), [(few_shot(), 1), ({"task": {"kind": "sinusoid"}}, -1)])
def test_settings_are_ranked_by_their_mean_over_seeds(http, backend, spec, sign):
    sweep = http.post("/sweeps", json=SWEEP | {"spec": spec}).raise_for_status().json()
    assert (sweep["status"], sweep["counts"]) == ("queued", {"queued": 6})
    jobs = http.get(f"/jobs?sweep={sweep['id']}").json()["items"][::-1]
    assert [(job["spec"]["outer"]["learning_rate"], job["spec"]["seed"]) for job in jobs[:3]] == [
        (0.1, 0),
        (0.1, 1),
        (0.2, 0),
    ]
    # The best single job has the worse mean; and the best mean has a seed that failed.
    for merit in (0.9, 0.1, 0.6, 0.7, 0.99):
        finish(backend, merit)
    finish(backend, 0.99, succeeds=False)
    sweep = http.get(f"/sweeps/{sweep['id']}").json()
    assert (sweep["status"], sweep["higher_is_better"]) == ("failed", sign > 0)
    assert [(x["values"], x["rank"], x["mean"]) for x in sweep["ranking"]] == [
        ({"outer.learning_rate": 0.2}, 1, pytest.approx(sign * 0.65)),
        ({"outer.learning_rate": 0.1}, 2, pytest.approx(sign * 0.5)),
        ({"outer.learning_rate": 0.3}, None, pytest.approx(sign * 0.99)),
    ]


def test_a_sweep_is_made_once_cancelled_as_one_and_deleted(http, backend):
    first, again = (
        http.post("/sweeps", json=SWEEP, headers={"Idempotency-Key": "k"}) for _ in "12"
    )
    assert first.json() == again.json()
    url = first.headers["location"]
    finish(backend, 0.5)
    running = begin_attempt(backend)
    assert http.post(f"{url}/cancel").json()["counts"] == {
        "succeeded": 1,
        "running": 1,
        "cancelled": 4,
    }
    problem(http.delete(url), 409)
    change(backend, transitions.hand_back, running.job)
    assert [each["status"] for each in http.get("/sweeps").json()["items"]] == ["cancelled"]
    assert http.delete(url).status_code == 204
    assert (http.get("/jobs").json()["items"], backend.storage.files_in("jobs")) == ([], [])
    problem(http.get(url), 404)


def test_only_scores_of_the_same_task_are_ranked_together(http, backend):
    values = {"task.shift": [0, 0.1], "task.ways": [2, 4]}
    url = http.post("/sweeps", json=SWEEP | {"values": values}).headers["location"]
    for merit in (0.8, 0.6, 0.9, 0.5):
        finish(backend, merit)
    ranking = http.get(url).json()["ranking"]
    assert [(x["values"]["task.ways"], x["rank"], x["mean"]) for x in ranking] == [
        (2, 1, 0.9),
        (2, 2, 0.8),
        (4, 1, 0.6),
        (4, 2, 0.5),
    ]
    for setting in ranking:
        assert http.get(f"/jobs/{setting['jobs'][0]}").json()["task_key"] == setting["task_key"]


def test_optimizer_settings_are_ranked_together_as_they_share_their_seeds(http, backend):
    url = http.post("/sweeps", json=SWEEP | {"spec": optimizer()}).headers["location"]
    for merit in (1, 2, 5, 6, 3, 4):
        finish(backend, merit)
    ranking = http.get(url).json()["ranking"]
    assert [(x["rank"], x["mean"]) for x in ranking] == [(1, -5.5), (2, -3.5), (3, -1.5)]
    assert len({job["task_key"] for job in http.get("/jobs").json()["items"]}) == 2


def test_deleting_its_jobs_changes_neither_a_sweeps_status_nor_its_ranks(http, backend):
    def standing():
        sweep, (listed,) = http.get(url).json(), http.get("/sweeps").json()["items"]
        assert listed.items() <= sweep.items()
        kept = ("values", "task_key", "succeeded", "rank", "mean", "deviation")
        return sweep["status"], sweep["counts"], [[x[k] for k in kept] for x in sweep["ranking"]]

    url = http.post("/sweeps", json=SWEEP).headers["location"]
    for merit in (0.1, 0.2, 0.3, 0.4, 0.99):
        finish(backend, merit)
    ranking = http.post(f"{url}/cancel").json()["ranking"]
    assert [each["rank"] for each in ranking] == [1, 2, None]
    before = standing()
    for job in http.get("/jobs").json()["items"]:
        http.delete(f"/jobs/{job['id']}").raise_for_status()
        assert standing() == before
    sweep = http.get(url).json()
    assert sweep["deleted"] == 6
    assert [(each["jobs"], each["deleted"]) for each in sweep["ranking"]] == [([], 2)] * 3
    assert "no failed or cancelled job left" in problem(http.post(f"{url}/resume"), 409)["detail"]
    assert http.delete(url).status_code == 204


def test_resuming_a_sweep_queues_its_cancelled_and_failed_jobs_once_all_have_stopped(http, backend):
    url = http.post("/sweeps", json=SWEEP).headers["location"]
    finish(backend, 0.5)
    finish(backend, 0.5, succeeds=False)
    running = begin_attempt(backend)
    stopping = http.post(f"{url}/cancel").json()
    assert "still stopping" in problem(http.post(f"{url}/resume"), 409)["detail"]
    assert http.get(url).json() == stopping
    change(backend, transitions.hand_back, running.job)
    assert http.post(f"{url}/resume").json()["counts"] == {"succeeded": 1, "queued": 5}


def test_resuming_a_sweep_leaves_a_job_that_diverged(http, backend):
    url = http.post("/sweeps", json=SWEEP).headers["location"]
    change(backend, transitions.fail, begin_attempt(backend).job, "diverged", "loss became nan")
    http.post(f"{url}/cancel").raise_for_status()
    assert http.post(f"{url}/resume").json()["counts"] == {"failed": 1, "queued": 5}


def test_one_bad_combination_refuses_the_whole_sweep(http):
    refused = {
        "(with task.ways = 11)": {"task.ways": [3, 11]},
        "the limit is 256": {"seed": list(range(20)), "outer.steps": list(range(1, 21))},
        "the same job twice": {"seed": [1, 1]},
        "kind is no object": {"task.kind.x": [1]},
        "at least 1 item": {"seed": []},
        "different metrics": {
            "task": [few_shot()["task"], {"kind": "sinusoid"}],
            "model.norm": ["none"],
        },
    }
    for cause, values in refused.items():
        assert (
            cause in problem(http.post("/sweeps", json=SWEEP | {"values": values}), 422)["detail"]
        )
    hidden = SWEEP | {"values": {"outer": [{"steps": "\ud800"}], "outer.steps": [3]}}
    problem(http.post("/sweeps", content=json.dumps(hidden)), 422)
    assert http.get("/jobs").json()["items"] == http.get("/sweeps").json()["items"] == []
