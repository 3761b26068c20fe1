"""Tables and own models in the dashboard. The tests play the worker's part."""

import math

import pytest
from playwright.sync_api import expect

from stepsmith_shared import transitions
from tests.support.browser import (
    MARKUP,
    await_check,
    button,
    choose,
    field,
    fits_a_phone,
    section,
    submitted,
)
from tests.support.model_configs import dense, entry, model_file, sequential
from tests.support.results import table_result
from tests.support.store import begin_attempt, change, losses, submit

pytestmark = pytest.mark.slow

STORES = {"kind": "table", "dataset": "stores", "target": "sales", "group": "store"}


def succeed(backend, result):
    attempt = begin_attempt(backend)
    attempt.append_points(losses([1, 2, 3]))
    attempt.save(3, b"checkpoint", b"weights", -result.learned.mean)
    change(backend, transitions.succeed, attempt.job, result.model_dump_json())


def cells(rows):
    return [row.locator("th, td").all_text_contents() for row in rows.all()]


def test_from_an_ambiguous_table_to_a_job_with_just_a_target_and_a_group(page, http):
    lines = [f"shop;day;{MARKUP}*;sales, net;"] + [
        f"{n // 4:03};0{n % 4 + 1}/02/2024;{[MARKUP, '=1+1', ''][n % 3]};{n},5;{n % 5}"
        for n in range(48)
    ]
    page.goto(f"{http.base_url}/#/datasets")
    file = {"name": "shops.csv", "mimeType": "", "buffer": "\n".join(lines).encode()}
    page.get_by_label("Table or archive").set_input_files(file)
    button(page, "Upload").click()
    expect(page.get_by_label("dates")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("dates").select_option("day-first")
    page.get_by_label("text", exact=True).fill("shop\ncolumn_5\n")
    fits_a_phone(page)
    button(page, "Upload again").click()

    expect(page.get_by_text("Column 5 has no name")).to_be_visible()
    assert cells(section(page, "Columns").locator("tbody tr")) == [
        ["shop", "text", "0", "12"],
        ["day", "date", "0", "4"],
        [f"{MARKUP}*", "text", "16", "2"],
        ["sales, net", "number", "0", "48"],
        ["column_5", "text", "0", "5"],
    ]
    assert cells(section(page, "Sample rows").locator("tr:nth-child(1)")) == [
        ["shop", "day", f"{MARKUP}*", "sales, net", "column_5"],
        ["000", "2024-02-01", MARKUP, "0.5", "0"],
    ]
    fits_a_phone(page)

    page.get_by_role("link", name="Train on it").click()
    choose(page, "task.target", "sales, net")
    choose(page, "task.group", "shop")
    expect(page.get_by_role("checkbox", name=MARKUP)).to_be_checked()
    fits_a_phone(page)
    task = submitted(page, http)["spec"]["task"]
    assert (task["target"], task["group"], task["order"]) == ("sales, net", "shop", None)
    assert task["features"] == ["day", f"{MARKUP}*", "column_5"]

    # The new target was one of the earlier job's features.
    page.get_by_role("link", name="Run again with changes").click()
    choose(page, "task.target", "column_5")
    choose(page, "task.predicts", "")
    choose(page, "task.order", "day")
    page.get_by_role("checkbox", name="day").uncheck()
    page.get_by_role("checkbox", name="sales, net").check()
    again = submitted(page, http)["spec"]["task"]
    changes = {"target": "column_5", "predicts": "class", "order": "day"}
    assert again == task | changes | {"features": [f"{MARKUP}*", "sales, net"]}

    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_label("Search").fill("SALES, n")
    expect(page.locator("tbody tr")).to_contain_text(["sales, net by shop"])
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Datasets").click()
    expect(page.get_by_role("row", name="shops.csv")).to_contain_text("48 rows, 5 columns")
    expect(page.get_by_role("row", name="digits")).to_contain_text("1,797 images, 10 classes")


def test_a_sweep_on_the_built_in_table_shows_each_prediction_in_its_place(page, http, backend):
    page.goto(f"{http.base_url}/#/new?sweep")
    assert submitted(page, http, "sweeps")["spec"]["task"] == STORES
    succeed(backend, table_result(0.3))
    succeed(backend, table_result(0.2, [1e6, 2e6, 3e6, 1e6], [1e6, 3e6, 3e6, math.nan]))
    page.reload()
    results = section(page, "Test results")
    expect(results).to_contain_text("mean squared error ÷ the target's variance")
    results.locator("tbody a").nth(1).click()
    expect(page.get_by_label("Chart: query loss")).to_be_visible()
    expect(section(page, "Predicted against true")).to_have_count(0)
    page.go_back()
    results.locator("tbody a").first.click()

    chart = page.get_by_label("Chart: predicted against true sales")
    expect(chart.locator("circle")).to_have_count(3)
    expect(chart.locator("title").nth(1)).to_have_text("north: true 2,000,000, predicted 3,000,000")

    def places(shapes, *names):
        return [tuple(shape.get_attribute(name) for name in names) for shape in shapes.all()]

    # Each label stands below the chart, and then beside it.
    at = {n: places(chart.get_by_text(f"{n}M", exact=True), "x", "y") for n in (1, 2, 3)}
    expected = [(at[true][0][0], at[guess][1][1]) for true, guess in [(1, 1), (2, 3), (3, 3)]]
    assert places(chart.locator("circle"), "cx", "cy") == expected
    for text in ("not finite: 1 of the rows", "The test has only 9 groups", "learned.adapt("):
        expect(page.get_by_text(text)).to_be_visible()
    fits_a_phone(page)


def test_classes_are_counted_in_a_table_where_the_rarest_share_a_row(page, http, backend):
    job = submit(backend, spec={"task": STORES | {"target": "promotion"}})
    others = [f"class {n}" for n in range(13)]
    true, predicted = [MARKUP] * 3 + others, [MARKUP, "class 0", "class 0", *others]
    succeed(backend, table_result(0.5, true, predicted))
    page.goto(f"{http.base_url}/#/jobs/{job.id}")
    expect(page.locator(".confusion")).to_be_visible()
    heading, first, second, *_, last = cells(page.locator(".confusion tr"))
    assert heading[1:] == [MARKUP, *others[:11], "2 more"]
    assert (first[:3], second[:3]) == ([MARKUP, "1", "2"], ["class 0", "0", "1"])
    assert last == ["2 more", *["0"] * 12, "2"]
    fits_a_phone(page)


def test_a_model_is_picked_for_a_job_and_can_be_deleted_only_after_it(page, http):
    content = model_file(sequential(entry(1), dense(units=1)))
    model = http.post("/models", params={"name": MARKUP}, content=content).json()["id"]
    own = {"kind": "keras", "id": model}
    page.goto(f"{http.base_url}/#/models")
    expect(page.get_by_role("row", name=MARKUP)).to_contain_text("1 → 1")
    fits_a_phone(page)
    page.get_by_role("link", name="Table job").click()
    expect(field(page, "model.id")).to_have_value(model)
    expect(field(page, "task.dataset").locator("option")).to_have_text(["choose one", "stores"])

    choose(page, "task.kind", "optimizer")
    for path, name in {"model.kind": "keras", "model.id": model, "task.dataset": "stores"}.items():
        choose(page, path, name)
    choose(page, "task.target", "sales")
    button(page, "Untick all").click()
    page.get_by_role("checkbox", name="price").check()
    await_check(page)
    job = submitted(page, http)
    assert (job["spec"]["model"], job["spec"]["task"]["features"]) == (own, ["price"])

    page.get_by_role("link", name="Models").click()
    button(page, "Delete").click()
    expect(page.get_by_role("alert")).to_contain_text(f"job {job['id']} is queued and uses model")
    http.post(f"/jobs/{job['id']}/cancel")
    button(page, "Delete").click()
    expect(page.get_by_text("No models yet")).to_be_visible()
