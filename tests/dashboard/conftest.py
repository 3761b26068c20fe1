import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import program

expect.set_options(timeout=120_000)


@pytest.fixture
def database_url(tmp_path):
    """The pages are the same on any database."""
    return f"sqlite:///{tmp_path}/jobs.db"


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium")) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    """A script's error, a breach of the security policy or a call elsewhere fails the test."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.clock.install()  # it runs as usual, and a test can put it forward instead of waiting

        def note(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        def refuse(route):
            faults.append(route.request.url)
            route.abort()

        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: dialog.accept())
        context.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        yield page
    assert not faults
