"""The test episodes on a few-shot job's page."""

import numpy as np
import pytest
from playwright.sync_api import expect

from stepsmith.kinds.few_shot.episodes import ClassPool
from stepsmith.kinds.few_shot.gallery import gallery_of
from stepsmith_shared import transitions
from tests.support.browser import MARKUP, button, fits_a_phone, section
from tests.support.images import class_files, zipped
from tests.support.results import few_shot_result
from tests.support.store import begin_attempt, change, held_out_classes

pytestmark = pytest.mark.slow


def page_of_a_job(http, backend, dataset, result):
    job = http.post("/jobs", json={"task": {"kind": "few_shot", "dataset": dataset}}).json()
    change(backend, transitions.succeed, begin_attempt(backend).job, result)
    return f"{http.base_url}/#/jobs/{job['id']}"


def test_right_and_wrong_pictures_are_shown_until_their_dataset_is_deleted(page, http, backend):
    files = class_files([f"{MARKUP}{'long' * 20}", f"{MARKUP}dog"])
    dataset = http.post("/datasets", content=zipped(files)).json()["id"]
    classes, result = held_out_classes(backend, dataset), few_shot_result(0.5)
    draw = ClassPool(classes, rotations=True).draw(np.random.default_rng(0), 8, 1, 1)
    wrong = np.array([[False] * 8, [False] * 6 + [True] * 2])
    answers = {"wrong": wrong, "rival": np.zeros((2, 8), int), "loss": np.ones((2, 8))}
    result.gallery = gallery_of(lambda _: draw, classes, answers)
    page.goto(page_of_a_job(http, backend, dataset, result.model_dump_json()))

    card = section(page, "Test episodes")
    expect(card.get_by_text("✓ right")).to_have_count(8)
    turned = card.get_by_alt_text(f"An example of {MARKUP}dog, turned 90°")
    expect(turned).to_have_js_property("naturalWidth", 12)
    expect(turned).to_have_css("rotate", "-90deg")
    button(page, "Episode 2").click()
    expect(card).to_contain_text("φ got 6 of this episode's 8 queries right")
    mistake = f"✗ wrongtaken for {result.gallery.episodes[1].classes[0].label.name}"
    expect(card.locator(".wrong")).to_contain_text([mistake] * 2)
    fits_a_phone(page)

    http.delete(f"/datasets/{dataset}").raise_for_status()
    page.reload()
    expect(card).to_contain_text("this job's dataset has been deleted")
    expect(card.locator("img")).to_have_count(0)

    page.goto(page_of_a_job(http, backend, "digits", result.model_dump_json(exclude={"gallery"})))
    expect(card).to_have_count(0)
    expect(page.get_by_role("heading", name="Verdict")).to_be_visible()
    expect(card).to_have_count(0)
