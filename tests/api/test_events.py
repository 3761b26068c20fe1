import math

import pytest
from playwright.sync_api import sync_playwright

from stepsmith_api.server import serving
from stepsmith_shared import transitions
from tests.support.servers import free_port, program
from tests.support.service import events
from tests.support.store import begin_attempt, change, losses, submit


def brief(event):
    name, _, data = event
    if name == "points":
        return name, data["series"]["loss"]["steps"]
    return name, data["status" if name == "status" else "step"]


def test_a_stream_follows_a_job_from_the_queue_to_its_end(http, backend):
    stream = events(http, submit(backend).id)
    assert brief(next(stream)) == ("status", "queued")
    attempt = begin_attempt(backend)
    assert brief(next(stream)) == ("status", "running")
    attempt.append_points(losses([1, 2]))
    assert brief(next(stream)) == ("points", [1, 2])
    assert next(stream)[2]["phase"] == "training"
    attempt.append_points(losses([3], lambda _: math.nan))
    change(backend, transitions.fail, attempt.job, "diverged", "at step 3")
    assert [brief(event) for event in stream] == [("points", [3]), ("status", "failed")]


def test_a_stream_tells_how_far_the_evaluation_is_also_across_a_kill(http, backend):
    stream = events(http, submit(backend).id)

    def told():
        name, _, job = next(stream)
        return name, job["phase"], job["evaluation_progress"], job["seconds_left"]

    assert told() == ("status", None, None, None)
    attempt = begin_attempt(backend)
    assert told() == ("status", "starting", None, None)
    for done, seconds_left in [(0.0, None), (0.4, 30)]:
        attempt.report_evaluation(done, seconds_left)
        assert told() == ("status", "evaluating", done, seconds_left)
    change(backend, transitions.crash, attempt.job, "crashed", "it was killed", 3)
    assert told() == ("status", None, 0.4, None)
    attempt = begin_attempt(backend)
    assert told() == ("status", "starting", 0.4, None)
    attempt.report_evaluation(0.0, None)
    assert told() == ("status", "evaluating", 0.4, None)
    change(backend, transitions.succeed, attempt.job, "{}")
    assert told() == ("status", None, 1, None)


def test_a_stream_tells_how_far_the_features_are(http, backend):
    job = submit(backend)
    attempt, stream = begin_attempt(backend), events(http, job.id)

    def told():
        return tuple(map(next(stream)[2].get, ["phase", "features_progress", "seconds_left"]))

    assert told() == ("starting", None, None)
    for done, seconds_left in [(0.0, None), (0.4, 180)]:
        attempt.report_features(done, seconds_left)
        assert told() == ("computing_features", done, seconds_left)
    attempt.report_features(1.0, 0.0)
    assert told() == ("starting", 1, None)
    change(backend, transitions.hand_back, attempt.job)
    assert told() == (None, None, None)


def test_a_late_reader_gets_every_point_before_the_ending(http, backend):
    job = submit(backend)
    attempt = begin_attempt(backend)
    attempt.append_points(losses(range(1, 12_001)))
    change(backend, transitions.succeed, attempt.job, "{}")
    *points, last = map(brief, events(http, job.id))
    assert [step for _, steps in points for step in steps] == list(range(1, 12_001))
    assert last == ("status", "succeeded")


def test_a_stream_resumes_and_says_which_points_a_new_attempt_dropped(http, backend):
    job = submit(backend)
    first = begin_attempt(backend)
    first.append_points(losses([1, 2, 3, 4]))
    _, last_id, _ = next(events(http, job.id))
    first.append_points(losses([5]))
    assert brief(next(events(http, job.id, last_id))) == ("points", [5])

    change(backend, transitions.hand_back, first.job)
    second = begin_attempt(backend, from_step=2)
    second.append_points(losses([3, 4, 5, 6]))
    change(backend, transitions.succeed, second.job, "{}")
    expected = [("rewind", 2), ("points", [3, 4, 5, 6]), ("status", "succeeded")]
    assert [brief(event) for event in events(http, job.id, last_id)] == expected
    assert http.get(f"/jobs/{job.id}/events", headers={"Last-Event-ID": "x"}).status_code == 422


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_browser_follows_the_stream_across_a_restart_of_the_server(backend):
    job = submit(backend)
    attempt = begin_attempt(backend)
    attempt.append_points(losses([1, 2]))
    follow = """url => {
        window.steps = [];
        new EventSource(url).addEventListener(
            "points", event => steps.push(...JSON.parse(event.data).series.loss.steps));
    }"""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium")) as browser,
    ):
        page = browser.new_page(bypass_csp=True)
        page.set_default_timeout(120_000)
        with serving(backend, "127.0.0.1", port := free_port()) as url:
            page.goto(f"{url}/health")
            page.evaluate(follow, f"/jobs/{job.id}/events")
            page.wait_for_function("steps.length >= 2")
        attempt.append_points(losses([3, 4]))
        with serving(backend, "127.0.0.1", port):
            page.wait_for_function("steps.length >= 4")
        assert page.evaluate("steps") == [1, 2, 3, 4]
