"""The dashboard in Chromium: first with a real worker, then with the tests playing that part."""

import re

import pytest
from playwright.sync_api import expect

import stepsmith
from stepsmith_api.server import serving
from stepsmith_shared import helping, transitions
from stepsmith_shared.job_log import append_log
from tests.support.browser import MARKUP, button, edit, fits_a_phone, section, skip_pause
from tests.support.images import class_files, names, zipped
from tests.support.results import optimizer_result
from tests.support.servers import free_port
from tests.support.service import environment, service
from tests.support.specs import few_shot, optimizer
from tests.support.store import announce, begin_attempt, change, losses, submit, with_settings

pytestmark = pytest.mark.slow


def test_from_an_archive_to_a_verdict_and_a_download(page, tmp_path):
    archive = tmp_path / "pets.zip"
    archive.write_bytes(zipped(class_files(names(4), 12) | {f"{names(4)[0]}/{MARKUP}.txt": b"x"}))
    with service(environment(tmp_path / "home")) as running:
        page.goto(str(running.http.base_url))
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        page.get_by_role("link", name="Datasets").click()
        page.get_by_label("Archive").set_input_files(
            {"name": "a.zip", "mimeType": "", "buffer": b"x"}
        )
        button(page, "Upload").click()
        expect(page.get_by_text("the file is not a zip")).to_be_visible()
        page.get_by_label("Archive").set_input_files(archive)
        button(page, "Upload").click()
        expect(page.locator(".samples img").first).not_to_have_js_property("naturalWidth", 0)
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        fits_a_phone(page)

        page.get_by_role("link", name="Train on it").click()
        ways = edit(page, "task.ways", "9")
        expect(ways).to_have_accessible_description(re.compile("has 4 classes"))
        button(page, "Submit").click()
        expect(ways).to_be_focused()
        expect(edit(page, "task.ways", "")).to_have_attribute("placeholder", "4")
        for path, text in {
            "outer.steps": "30",
            "evaluation.baselines": '["no_inner_steps"]',
        }.items():
            edit(page, path, text)
        fits_a_phone(page)
        page.locator('[id="field name"]').fill(MARKUP)
        page.keyboard.press("Enter")

        expect(page.locator("h1")).to_have_text(f"{MARKUP} succeeded")
        job_id = page.url.rpartition("/")[2]
        expect(page.get_by_text(running.get(job_id, "/result").json()["summary"])).to_be_visible()
        for title in ("loss", "validation accuracy", "training loss", "forget and input gates"):
            expect(
                page.get_by_label(f"Chart: {title}", exact=True).locator("canvas")
            ).to_be_visible()
        expect(page.locator("svg.interval")).to_have_count(1)
        expect(page.locator(".episode img").last).to_have_js_property("naturalWidth", 12)
        auroc = page.get_by_role("row", name="AUROC").get_by_role("cell").last.inner_text()
        calibration = running.get(job_id, "/result").json()["calibration"]
        assert float(auroc) == pytest.approx(calibration["auroc"], abs=0.006)
        page.get_by_text("Log", exact=True).click()
        expect(page.get_by_text("Training from step 0 to 30")).to_be_visible()
        fits_a_phone(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download φ").click()
        assert stepsmith.load(download.value.path()).spec.name == MARKUP
        page.get_by_role("link", name="Workers").click()
        expect(page.get_by_role("cell", name="idle")).to_be_visible()


def test_a_curve_of_a_million_steps_grows_and_zooms_on_few_points(page, http, backend):
    job = submit(backend, spec=few_shot(outer={"steps": 2_000_000}))
    attempt = begin_attempt(backend, lease_seconds=3600)
    attempt.append_points(losses(range(1, 1_000_001), lambda step: 1 / step), steps_per_second=100)
    change(backend, append_log, job.id, [MARKUP])

    def next_curve(part):
        return page.expect_response(lambda answer: "/metrics" in answer.url and part in answer.url)

    with next_curve("max_points") as whole:
        page.goto(f"{http.base_url}/#/jobs/{job.id}")
    steps = whole.value.json()["series"]["loss"]["steps"]
    assert (len(steps) <= 2000, steps[-1]) == (True, 1_000_000)
    expect(page.get_by_text("3 h left")).to_be_visible()
    attempt.append_points(losses([1_000_001], lambda _: float("nan")))
    expect(page.get_by_text("not finite in places (NaN)")).to_be_visible()

    box = page.locator(".u-over").first.bounding_box()
    with next_curve("until") as zoomed:
        page.mouse.move(box["x"] + 0.25 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50, steps=4)
        page.mouse.up()
    steps = zoomed.value.json()["series"]["loss"]["steps"]
    assert (steps[0], steps[-1]) == pytest.approx((250_000, 500_000), rel=0.02)
    page.get_by_label("Smoothing").fill("0")
    button(page, "Reset zoom").click()
    expect(page.get_by_text("not finite in places (NaN)")).to_be_visible()
    with next_curve("keep=means") as means:  # only now are they needed again
        page.get_by_label("Smoothing").fill("0.5")
    assert "until" not in means.value.url
    page.get_by_text("Log", exact=True).click()
    expect(page.get_by_text(MARKUP)).to_be_visible()


def test_jobs_are_filtered_cancelled_resumed_run_again_and_deleted(page, http, backend):
    submit(backend, spec=few_shot(name="other"))
    job = submit(backend, spec=optimizer(name=MARKUP))
    page.goto(str(http.base_url))
    expect(page.locator("tbody tr")).to_have_count(2)
    fits_a_phone(page)
    page.get_by_label("Search").fill("<img")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_text("waits for a worker")).to_be_visible()
    for name, status in [("Cancel", "cancelled"), ("Resume", "queued"), ("Cancel", "cancelled")]:
        button(page, name).press("Enter")
        expect(page.locator(".badge")).to_have_text(status)
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No job matches")).to_be_visible()

    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    expect(page.locator("h1")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Run again with changes").click()
    edit(page, "task.horizon", "[7, 9]")
    button(page, "Submit").click()
    expect(page.locator("h1")).to_have_text(f"{MARKUP} queued")
    again = http.get("/jobs").json()["items"][0]["spec"]
    assert again["task"] == job.spec["task"] | {"horizon": [7, 9]}

    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    button(page, "Delete").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    expect(page.get_by_text(f"there is no job '{job.id}'")).to_be_visible()


def test_a_sweep_of_optimizers_is_ranked_and_compared(page, http, backend):
    values = {"estimator.sigma": [0.1, 0.2, 0.3]}
    http.post("/sweeps", json={"name": "σ", "spec": optimizer(), "values": values})
    # The last has the lowest test loss only because the mean leaves out its run that diverged.
    for merit, log_loss, diverged in [(1.0, -1.0, 0), (2.0, 0.0, 0), (0.0, -2.0, 1)]:
        attempt = begin_attempt(backend)
        attempt.append_points(losses([1, 2, 3]))
        attempt.save(3, b"checkpoint", b"weights", merit)
        result = optimizer_result(log_loss, diverged).model_dump_json()
        change(backend, transitions.succeed, attempt.job, result)

    def first_row(title):
        return section(page, title).locator("tbody tr").first

    page.goto(f"{http.base_url}/#/sweeps")
    page.get_by_role("link", name="σ").click()
    expect(first_row("Ranked on validation").locator("td")).to_have_text(
        ["1", "0.2", "0.01", "1 of 1"]
    )
    expect(first_row("Test results")).to_contain_text("estimator.sigma 0.1")
    fits_a_phone(page)
    page.get_by_role("link", name="3 succeeded").click()
    expect(page.get_by_role("checkbox", name="Choose")).to_have_count(3)
    for box in page.get_by_role("checkbox", name="Choose").all():
        box.check()
    button(page, "Compare 3").click()
    expect(page.locator("section").last.locator("td")).to_have_text(
        ["estimator.sigma", "0.3", "0.2", "0.1"]
    )
    expect(page.locator(".u-series:visible")).to_have_count(4)  # the step, and each job
    first_row("Test results").get_by_role("link").click()
    expect(page.get_by_label("Chart: mix of directions").locator("canvas")).to_be_visible()
    expect(page.get_by_role("heading", name="At ten times the horizon")).to_be_visible()
    fits_a_phone(page)


def test_with_a_token_a_link_leads_through_signing_in_and_the_api_page_works_offline(page, backend):
    job = submit(backend, spec=few_shot(name="mine"))
    with serving(with_settings(backend, token="sesame"), "127.0.0.1", 0) as url:
        page.goto(f"{url}/#/jobs/{job.id}")
        for token in ("guess", "sesame"):
            page.get_by_label("token").fill(token)
            button(page, "Sign in").click()
            expect(
                page.get_by_text("not the token" if token == "guess" else "mine queued")
            ).to_be_visible()
        button(page, "Cancel").click()
        expect(page.locator("h1")).to_have_text("mine cancelled")
        page.get_by_role("link", name="API").click()
        page.get_by_text("List Workers").click()
        expect(page.get_by_text("Those that have been heard from")).to_be_visible()
        page.goto(url)
        button(page, "Sign out").click()
        expect(button(page, "Sign in")).to_be_visible()


def test_a_job_and_the_workers_page_show_who_helps(page, http, backend):
    submit(backend, spec=few_shot(workers=2, priority=3))
    job, helper = begin_attempt(backend, worker=announce(backend)).job, announce(backend)
    with backend.database.write() as connection:
        transitions.renew_lease(connection, job, 300, helpers_wanted=1, helper_ids=[helper.id])
        helping.join(connection, helper)
    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    expect(page.get_by_text("priority 3")).to_be_visible()
    page.get_by_role("link", name="on 2 workers").click()
    expect(page.get_by_role("row", name=helper.id)).to_contain_text(f"helps {job.id}")


def test_an_outage_is_shown_until_it_is_over_also_in_the_dark(page, backend):
    port = free_port()
    page.emulate_media(color_scheme="dark")
    with serving(backend, "127.0.0.1", port) as url:
        page.goto(f"{url}/#/workers")
        expect(page.get_by_text("No worker is alive")).to_be_visible()
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 26)")
    skip_pause(page)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    with serving(backend, "127.0.0.1", port):
        skip_pause(page)
        expect(page.get_by_role("alert")).to_be_hidden()
