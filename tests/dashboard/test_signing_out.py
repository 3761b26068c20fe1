import pytest
from playwright.sync_api import expect, sync_playwright

from stepsmith_api.server import serving
from tests.support.servers import program
from tests.support.specs import few_shot
from tests.support.store import submit, with_settings

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    """Chromium as users have it, which keeps the pages that it leaves in memory."""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=program("chromium"),
            ignore_default_args=["--disable-back-forward-cache"],
        ) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield page


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_link_survives_signing_in_and_back_shows_nothing_after_signing_out(page, backend):
    job = submit(backend, spec=few_shot(name="patients"))
    with serving(with_settings(backend, token="sesame"), "127.0.0.1", 0) as url:
        page.goto(link := f"{url}/docs?from=mail#/jobs")
        page.get_by_label("token").fill("sesame")
        page.get_by_role("button", name="Sign in").click()
        expect(page).to_have_url(link)
        for path in (f"/jobs/{job.id}", "/?first#/jobs", f"/#/jobs/{job.id}"):
            page.goto(url + path)
            expect(page.locator("body")).to_contain_text("patients")
        page.get_by_role("button", name="Sign out").click()
        expect(page).to_have_url(f"{url}/sign-in")

        for was_at in (f"sign-in#/jobs/{job.id}", "%3Ffirst#/jobs", f"%2Fjobs%2F{job.id}"):
            page.evaluate("history.back()")
            page.wait_for_url(lambda at, was_at=was_at: at.endswith(was_at), timeout=30_000)
            expect(page.get_by_label("token")).to_be_visible()
