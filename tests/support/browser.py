"""What a user does in the dashboard, for tests that have a Playwright page."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)><b>"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def field(page, path):
    return page.locator(f'[id="field {path}"]')


def skip_pause(page):
    """Bring on the next refresh of a live page, or the form's next check."""
    page.clock.fast_forward(2000)


def await_check(page):
    skip_pause(page)
    page.locator("form[aria-busy=false]").wait_for()


def edit(page, path, text):
    field(page, path).fill(text)
    await_check(page)
    return field(page, path)


def choose(page, path, text):
    field(page, path).select_option(text)
    await_check(page)


def submitted(page, http, what="jobs"):
    button(page, "Submit").click()
    page.wait_for_url(f"**/#/{what}/*")
    return http.get(page.url.partition("#")[2]).json()


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)
    page.set_viewport_size({"width": 1280, "height": 720})
