"""The form for a new job or sweep stores what it shows."""

import json
import random
import re

import pytest
from playwright.sync_api import expect

from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith_shared import transitions
from tests.support.browser import (
    await_check,
    button,
    choose,
    edit,
    field,
    fits_a_phone,
    skip_pause,
    submitted,
)
from tests.support.images import class_files, encoded, names, smooth, zipped
from tests.support.specs import few_shot
from tests.support.store import change

pytestmark = pytest.mark.slow

READ_FIELDS = """() => [...document.querySelectorAll(".field > [name]")].map((input) => {
  const named = input.selectedOptions?.[0].text.match(/^(.*) \\(default\\)$/)?.[1];
  return {
    path: input.name,
    typed: input.value,
    default: named ?? input.placeholder ?? "",
    choices: input.options && [...input.options].map((option) => option.value),
    isInvalid: input.ariaInvalid === "true",
  };
})"""
KINDS = ["task.kind", "model.kind", "method.kind", "estimator.kind", "outer.optimizer"]
ON_STORES = {"task.dataset": "stores", "task.target": "sales", "task.group": "store"}
TEXTS = {
    "name": ["7", "null", "a, b", "übung"],
    "seed": ["3", "41", "x"],
    "task.shots": ["2", "3", "0"],
    "task.workloads": ["4", "6"],
    "model.hidden_sizes": ["[8, 9]", "[8,"],
    "method.hidden_size": ["3", "5"],
    "method.learning_rate": ["0.25", "2e-3"],
    "estimator.sigma": ["0.3"],
    "outer.settings.weight_decay": ["0.3", "0"],
    "outer.settings.beta_1": ["0.5", "0.75"],
    "outer.clip_norm": ["null", "2.5", "1e999"],
    "outer.steps": ["12", "345"],
}


def screen(page):
    return {each["path"]: each for each in page.evaluate(READ_FIELDS)}


def typed_on(page):
    return {path: each["typed"] for path, each in screen(page).items() if each["typed"]}


def flattened(spec, prefix=""):
    """`method.design` is one field, which holds JSON."""
    flat = {}
    for name, value in spec.items():
        is_section = isinstance(value, dict) and name != "design"
        flat |= flattened(value, f"{prefix}{name}.") if is_section else {prefix + name: value}
    return flat


def open_form(page, http, query="?dataset=digits"):
    page.goto(f"{http.base_url}/#/new{query}")
    page.locator("form[aria-busy=false]").wait_for()


def upload(http, files):
    return http.post("/datasets?name=pets", content=zipped(files)).raise_for_status().json()["id"]


class RandomUser:
    """Edits the form, while the checks of each edit pass, fail, or are answered late."""

    def __init__(self, page, seed):
        self.page, self.random, self.fate, self.late = page, random.Random(seed), "pass", []
        page.route("**/specs/check", self._meet_fate)

    def _meet_fate(self, route):
        if self.fate == "late":
            self.late.append(route)
        elif self.fate == "fail":
            route.fulfill(status=503)
        else:
            route.continue_()

    def act(self):
        self.fate, held = self.random.choice(["pass", "pass", "fail", "late"]), len(self.late)
        typed = self._edit(screen(self.page))
        if self.fate == "late":
            while len(self.late) == held:
                skip_pause(self.page)
        else:
            await_check(self.page)
            self._answer_earlier_checks()
        assert typed_on(self.page) == typed, "an answer changed what was typed"
        if self.fate == "fail":
            assert not any(each["default"] for each in screen(self.page).values())

    def _edit(self, shown):
        if self.random.random() < 0.4:
            path = self.random.choice(
                [path for path in KINDS if shown.get(path, {}).get("choices")]
            )
            text = self.random.choice(shown[path]["choices"])
            field(self.page, path).select_option(text)
        else:
            path = self.random.choice([path for path in TEXTS if path in shown])
            text = self.random.choice(TEXTS[path])
            field(self.page, path).select_text()
            self.page.keyboard.type(text)
        typed = typed_on(self.page)
        assert typed.get(path, "") == text
        return typed

    def _answer_earlier_checks(self):
        before = screen(self.page)
        while self.late:
            with self.page.expect_request_finished():
                self.late.pop().continue_()
        assert screen(self.page) == before, "a late answer was shown"

    def mend_mistakes(self):
        self.fate = "pass"
        choose(self.page, "device", "auto")
        self._answer_earlier_checks()
        while wrong := next((x for x in screen(self.page).values() if x["isInvalid"]), None):
            path = wrong["path"]
            if path in ON_STORES and not wrong["typed"]:
                choose(
                    self.page, path, "digits" if "digits" in wrong["choices"] else ON_STORES[path]
                )
            elif path == "model.id":  # none has been uploaded
                choose(self.page, "model.kind", "")
            elif wrong["choices"] and wrong["typed"]:
                choose(self.page, path, "")
            elif path == "task.kind":
                choose(self.page, path, self.random.choice(wrong["choices"]))
            elif wrong["choices"]:  # the section has no kind, and should not be there
                section = path.removesuffix("kind")
                edit(self.page, next(x for x in typed_on(self.page) if x.startswith(section)), "")
            else:
                edit(self.page, path, "")


def texts_on(page):
    """What each field that is not blank says, be it typed or the default."""
    texts = {path: each["typed"] or each["default"] for path, each in screen(page).items()}
    return {path: text for path, text in texts.items() if text}


def assert_stored_as_shown(spec, texts):
    stored = {path: value for path, value in flattened(spec).items() if value != ""}
    for path in ("model", "task.order"):  # These are blank where they are null.
        if stored.get(path) is None:
            stored.pop(path, None)
    assert stored.keys() == texts.keys()
    for path, value in stored.items():
        assert value == (texts[path] if isinstance(value, str) else json.loads(texts[path])), path


@pytest.mark.parametrize("seed", range(2))
def test_after_random_edits_the_stored_spec_equals_the_screen(page, http, seed):
    open_form(page, http)
    user = RandomUser(page, seed)
    for _ in range(3):
        for _ in range(6):
            user.act()
        user.mend_mistakes()
        texts = texts_on(page)
        assert_stored_as_shown(submitted(page, http)["spec"], texts)
        page.go_back()
        await_check(page)
        assert texts_on(page) == texts


def test_a_value_is_stored_though_its_kind_is_chosen_after_it_and_no_check_answers(page, http):
    open_form(page, http)
    edit(page, "outer.settings.weight_decay", "0.3")
    choose(page, "outer.optimizer", "muon")
    edit(page, "method.inner_steps", "3")
    page.route("**/specs/check", lambda route: route.abort())
    choose(page, "method.kind", "maml")
    expect(page.get_by_role("alert")).to_contain_text("could not be checked")
    expect(field(page, "method.inner_steps")).to_have_value("")
    edit(page, "method.hidden_size", "9")  # of the method before

    button(page, "Submit").click()
    expect(field(page, "method.hidden_size")).to_be_focused()
    expect(field(page, "method.hidden_size")).to_have_accessible_description(re.compile("known"))
    page.unroute("**/specs/check")
    edit(page, "method.hidden_size", "")
    spec = submitted(page, http)["spec"]
    assert (spec["outer"]["settings"]["weight_decay"], spec["method"]["kind"]) == (0.3, "maml")


def test_down_and_up_on_the_task_kind_loses_nothing_even_while_an_error_stands(page, http):
    dataset = upload(http, class_files(names(4), 12))
    open_form(page, http, f"?dataset={dataset}")
    edit(page, "outer.steps", "77")
    edit(page, "seed", "x")
    before = typed_on(page)

    field(page, "task.kind").press("ArrowDown")
    await_check(page)
    shown = [path for path in screen(page) if path.startswith("task.")]
    assert shown == [f"task.{name}" for name in TableTaskSpec.model_fields]
    page.keyboard.press("ArrowUp")
    page.get_by_label("Start from").press("ArrowDown")
    expect(field(page, "seed")).to_have_value("")
    page.keyboard.press("ArrowUp")
    await_check(page)
    assert typed_on(page) == before
    page.reload()
    expect(field(page, "task.dataset")).to_have_value(dataset)

    page.get_by_text("As JSON").click()  # far below the mistake
    button(page, "Submit").click()
    expect(field(page, "seed")).to_be_focused()
    expect(field(page, "seed")).to_be_in_viewport()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    fits_a_phone(page)


def test_a_section_that_does_not_apply_is_marked_and_can_be_taken_out(page, http):
    open_form(page, http)
    page.get_by_text("As JSON").click()
    spec = {"task": {"kind": "optimizer"}, "model": {"kind": "mlp", "norm": "none"}}
    page.get_by_label("The spec as JSON").fill(json.dumps(spec))
    await_check(page)
    expect(field(page, "model.kind")).to_have_accessible_description(re.compile("does not apply"))
    choose(page, "model.kind", "")
    assert submitted(page, http)["spec"]["model"] is None


def test_the_json_and_the_fields_are_two_views_of_one_spec(page, http):
    open_form(page, http)
    page.get_by_text("As JSON").click()
    as_json = page.get_by_label("The spec as JSON")
    as_json.fill('{"task": {"kind": "sinusoid"}, "outer": {"step": 5}')
    button(page, "Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("The JSON cannot be read")
    as_json.press("}")
    await_check(page)
    expect(field(page, "outer.step")).to_have_accessible_description(re.compile("mean steps"))
    edit(page, "outer.step", "")
    edit(page, "name", "12")
    assert json.loads(as_json.input_value()) == {"task": {"kind": "sinusoid"}, "name": "12"}
    assert submitted(page, http)["name"] == "12"


def test_a_job_can_be_run_again_after_its_dataset_and_its_start_were_deleted(page, http, backend):
    dataset = upload(http, class_files(names(4), 30))
    spec = http.post("/specs/check", json=few_shot(task={"dataset": dataset})).json()["spec"]
    job = vars(change(backend, transitions.submit, spec | {"init_from": "0123456789abcdef"}))
    http.post(f"/jobs/{job['id']}/cancel")
    http.delete(f"/datasets/{dataset}").raise_for_status()
    open_form(page, http, f"?from={job['id']}")
    for mend, path, text in [(edit, "init_from", ""), (choose, "task.dataset", "digits")]:
        expect(field(page, path)).to_have_attribute("aria-invalid", "true")
        assert screen(page).keys() == flattened(spec).keys()
        mend(page, path, text)
    assert submitted(page, http)["spec"]["task"] == job["spec"]["task"] | {"dataset": "digits"}


def test_a_sweep_is_started_from_the_form(page, http):
    page.goto(f"{http.base_url}/#/sweeps")
    page.get_by_role("link", name="New sweep").click()
    page.get_by_label("Start from").select_option("digits-few-shot")
    edit(page, "seed", "4, 5")
    for path, text in {"model.hidden_sizes": "[8, 8], [16]", "outer.steps": "100, -1"}.items():
        page.get_by_label(f"Sweep {path}").check()
        edit(page, path, text)
    expect(field(page, "outer.steps")).to_have_accessible_description(re.compile("= -1"))
    edit(page, "outer.steps", "100, 300")
    expect(page.get_by_text("8 jobs")).to_be_visible()
    defaults = {path: each["default"] for path, each in screen(page).items()}
    assert (defaults["outer.validate_every"], defaults["task.ways"]) == ("", "5")
    fits_a_phone(page)

    sweep = submitted(page, http, "sweeps")
    values = {"seed": [4, 5], "model.hidden_sizes": [[8, 8], [16]], "outer.steps": [100, 300]}
    assert (sweep["values"], sweep["counts"]) == (values, {"queued": 8})
    page.go_back()
    page.get_by_label("Sweep over several values").uncheck()
    spec = submitted(page, http)["spec"]
    assert (spec["seed"], spec["model"]["hidden_sizes"], spec["outer"]["steps"]) == (4, [8, 8], 100)


def test_photographs_get_the_backbone_and_each_model_brings_its_own_defaults(page, http):
    dataset = upload(http, {f"{n % 2}/{n}.png": encoded(smooth(n, 64)) for n in range(20)})
    page.goto(f"{http.base_url}/#/datasets/{dataset}")
    expect(page.get_by_text("by default, dinov2-small sees them at 224×224")).to_be_visible()
    open_form(page, http, f"?dataset={dataset}")
    assert screen(page)["model.kind"]["default"] == "backbone"
    assert not {"task.shift", "task.mirrors", "method.adapt", "model.filters"} & screen(page).keys()
    choose(page, "model.kind", "conv4")
    assert {"task.shift", "task.mirrors", "method.adapt", "model.filters"} <= screen(page).keys()
    edit(page, "outer.steps", "77")
    first = submitted(page, http)

    open_form(page, http, f"?from={first['id']}")
    as_it_ran = typed_on(page)
    choose(page, "model.kind", "backbone")
    choose(page, "model.kind", "conv4")
    assert typed_on(page) == as_it_ran
    choose(page, "model.kind", "backbone")
    plain = {"task": {"kind": "few_shot", "dataset": dataset}, "outer": {"steps": 77}}
    assert submitted(page, http)["spec"] == http.post("/specs/check", json=plain).json()["spec"]
