"""Pages that follow jobs, whose worker the tests play through the store."""

import re

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from stepsmith_shared import transitions
from stepsmith_shared.job_log import append_log
from stepsmith_shared.tables import jobs
from tests.support.browser import button, fits_a_phone, section, skip_pause
from tests.support.images import class_files, names, zipped
from tests.support.results import few_shot_result
from tests.support.specs import few_shot, optimizer
from tests.support.store import announce, begin_attempt, change, current, losses, submit

pytestmark = pytest.mark.slow

SELECT_TEXT = """(element, text) => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(text));
  const node = walker.currentNode, start = node.data.indexOf(text);
  getSelection().setBaseAndExtent(node, start, node, start + text.length);
}"""


def finish_next(backend, accuracy, caveats=()):
    attempt = begin_attempt(backend)
    attempt.append_points(losses([1, 2, 3]))
    attempt.save(3, b"checkpoint", b"weights", accuracy)
    result = few_shot_result(accuracy, caveats).model_dump_json()
    return change(backend, transitions.succeed, attempt.job, result)


def shows(page, text):
    skip_pause(page)
    expect(page.get_by_text(text).first).to_be_visible()


def test_a_refresh_loses_no_click_selection_or_focus(page, http, backend):
    job = submit(backend, spec=few_shot(name="mine", outer={"steps": 2000}))
    attempt, steps = begin_attempt(backend), iter(range(1, 100))

    def refresh():
        attempt.append_points(losses([step := next(steps)]), steps_per_second=step)
        change(backend, append_log, job.id, [f"line {step}"])
        shows(page, f"step {step} of 2,000")

    def click_across_a_refresh(target):
        target.hover()
        page.mouse.down()
        refresh()
        page.mouse.up()

    def selection_after_a_refresh(text):
        page.locator("main").evaluate(SELECT_TEXT, text)
        refresh()
        return page.evaluate("String(getSelection())")

    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    page.get_by_text("Log", exact=True).click()
    refresh()
    shows(page, "line 1")
    for text in (job.id, "line 1"):
        assert selection_after_a_refresh(text) == text

    page.get_by_role("link", name="Jobs").click()
    click_across_a_refresh(tick := page.get_by_label("Choose mine"))
    expect(tick).to_be_checked()
    submit(backend)  # its row goes above this one
    refresh()
    expect(tick).to_be_focused()
    assert selection_after_a_refresh("mine") == "mine"
    click_across_a_refresh(page.get_by_role("row", name="mine").get_by_text("Cancel"))
    expect(page.get_by_text("stopping")).to_be_visible()
    assert current(backend, job).cancel_requested


def test_a_job_is_followed_from_the_queue_through_evaluation_until_it_is_deleted(
    page, http, backend
):
    announce(backend)
    submit(backend)
    job = submit(backend)
    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    shows(page, "waits for a free worker; 1 job is ahead of it")
    finish_next(backend, 0.5)
    attempt = begin_attempt(backend)
    attempt.report_features(0.4, 180)
    shows(page, "computing features 40% · 3 min left")
    attempt.append_points(losses(range(1, 21)))
    attempt.save(20, b"checkpoint", b"weights", weights_step=14)
    attempt.report_evaluation(0.4, 300)
    shows(page, "evaluation 40% · 5 min left")
    shows(page, "the φ of step 14 of 20")
    page.get_by_role("link", name="Jobs").click()
    shows(page, "evaluation 40% · 5 min left")
    expect(page.get_by_label("evaluation 40%")).to_have_js_property("position", 0.4)

    page.go_back()
    change(backend, transitions.fail, attempt.job, "diverged", "lower outer.learning_rate")
    long_ago = jobs.update().values(started_at=jobs.c.started_at - 86_400, run_seconds=180)
    change(backend, sa.Connection.execute, long_ago)
    shows(page, "took 3 min")
    expect(page.locator("main .row").first.locator("a, button")).to_have_text(
        ["Run again with changes", "Delete"]
    )

    http.delete(f"/jobs/{job.id}").raise_for_status()
    shows(page, "This job has been deleted")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    skip_pause(page)
    with page.expect_response("**/workers"):  # any request of the page would come before this one
        page.evaluate("fetch('/workers')")
    assert asked == [f"{http.base_url}/workers"]


def test_hovering_shows_the_raw_value_and_a_log_scale_says_what_it_drops(page, http, backend):
    job = submit(backend)
    begin_attempt(backend).append_points(losses([1, 2, 3], {1: 9.0, 2: 0.0, 3: 4.0}.get))
    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    page.locator(".u-over").hover()
    expect(page.locator(".u-series:visible")).to_have_text(["step2", "loss0 (smoothed: 4)"])
    remark = page.get_by_text("the log scale leaves out values of 0 or less")
    expect(remark).to_be_visible()
    page.get_by_label("Log scale").uncheck()
    expect(remark).to_be_hidden()


def test_jobs_of_two_pages_are_compared_task_by_task_and_one_may_be_deleted(page, http, backend):
    def finished(name, ways, accuracy, caveats=()):
        submit(backend, spec=few_shot(name=name, task={"ways": ways}))
        return finish_next(backend, accuracy, caveats)

    finished("weak", 5, 0.6)
    strong = finished("strong", 5, 0.7, ["The images are few."])
    easy = finished("easy", 2, 0.9)
    submit(backend, spec=optimizer(name="other"))
    page.goto(f"{http.base_url}/#/jobs?limit=2")
    for name in ("other", "easy"):
        page.get_by_label(f"Choose {name}").check()
    page.get_by_role("link", name="Older").click()
    for name in ("strong", "weak"):
        page.get_by_label(f"Choose {name}").check()
    button(page, "Compare 4").click()

    results = section(page, "Test results")
    expect(results.locator("table")).to_have_count(2)
    expect(results.locator(".group", has_text="5-way").locator("tbody tr")).to_have_text(
        [re.compile(r"^1.*strong70.0%.*φ is better than tuned Adam"), re.compile("^2.*weak")]
    )
    expect(results.locator(".notice")).to_have_text(f"The images are few.{strong.id[:6]} · strong")
    specs = section(page, "Where the specs differ")
    expect(specs.locator("th")).to_have_count(5)
    expect(specs.get_by_role("row", name="task.ways").locator("td")).to_have_text(
        ["task.ways", "–", "2", "5", "5"]
    )
    fits_a_phone(page)

    http.delete(f"/jobs/{easy.id}").raise_for_status()
    shows(page, f"Deleted, and left out here: {easy.id}")
    page.reload()
    expect(page.locator("h1")).to_have_text("3 jobs compared")
    expect(results.locator("table")).to_have_count(1)


def test_a_sweep_is_cancelled_after_a_question_resumed_and_ranked_by_task(page, http, backend):
    methods = [{"kind": "meta_lstm", "gate_bias": "per_tensor", "input_bias": x} for x in (1, 2)]
    values = {"task.ways": [2, 5], "method": methods}
    sweep = http.post("/sweeps", json={"spec": few_shot(), "values": values}).json()
    page.goto(f"{http.base_url}/#/sweeps/{sweep['id']}")
    with page.expect_event("dialog") as question:
        button(page, "Cancel").click()
    assert question.value.message.startswith("Cancel all the jobs")
    expect(page.get_by_role("link", name="4 cancelled")).to_be_visible()
    button(page, "Resume").click()
    expect(page.get_by_role("link", name="4 queued")).to_be_visible()

    for accuracy in (0.8, 0.9, 0.6, 0.5):
        finish_next(backend, accuracy)
    shows(page, "4 succeeded")
    tables = section(page, "Ranked on validation").locator("tbody")
    expect(tables.locator("td:first-child")).to_have_text(["1", "2", "1", "2"])
    expect(tables).to_have_count(2)
    expect(page.locator(".u-series:visible th")).to_contain_text(
        [f"task.ways {ways}, method.input_bias {bias}" for ways in (2, 5) for bias in (1, 2)]
    )
    fits_a_phone(page)


def test_an_ambiguous_upload_offers_both_readings_and_a_thin_one_is_warned_of(page, http):
    days = [class_files(names(4), 8, f"day{n}/", first=8 * n) for n in range(2)]
    archive = zipped(days[0] | days[1] | class_files(["lonely"], 1, "day0/"))
    page.goto(f"{http.base_url}/#/datasets")
    page.get_by_label("Archive").set_input_files(
        {"name": "days.zip", "mimeType": "", "buffer": archive}
    )
    button(page, "Upload").click()
    expect(button(page, "Keep them separate")).to_be_visible()
    fits_a_phone(page)
    button(page, "Merge them").click()
    expect(page.get_by_text("images of 5 classes")).to_be_visible()
    expect(page.get_by_text("A default job on this dataset would be refused")).to_contain_text(
        "lonely"
    )
    page.get_by_role("link", name="Train on it").click()
    expect(page.locator(".field [aria-invalid=true]").first).to_be_visible()
