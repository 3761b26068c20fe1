"""`/specs/check` describes a form's fields for any spec, valid or not."""

import pytest

from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.sweep import with_field
from tests.support.service import problem

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

DIGITS = {"task": {"kind": "few_shot", "dataset": "digits"}}


def fields_in(document):
    return {field["path"]: field for field in document["fields"]}


def test_a_mistake_in_one_field_leaves_all_fields_and_their_defaults(http):
    right = fields_in(http.post("/specs/check", json=DIGITS).json())
    assert right["outer.steps"]["value"] == parse_spec(DIGITS).outer.steps
    mistakes = {
        "init_from": "0123456789ab",
        "task.ways": "many",
        "task.extra_datasets": ["nothing"],
        "method.kind": "magic",
        "model": 3,
        "outer.optimizer": ["adam"],
        "outer.settings.beta_1": 2,
        "evaluation.colour": "red",
    }
    for path, value in mistakes.items():
        refusal = problem(http.post("/specs/check", json=with_field(DIGITS, path, value)), 422)
        assert refusal["errors"][0]["field"].startswith(path)
        assert fields_in(refusal) == right, path


def test_without_its_dataset_a_spec_has_its_fields_but_no_defaults(http):
    right = fields_in(http.post("/specs/check", json=DIGITS).json())
    for task in [{"kind": "few_shot"}, {"kind": "few_shot", "dataset": "0123456789ab"}]:
        fields = fields_in(problem(http.post("/specs/check", json={"task": task}), 422))
        assert fields.keys() == right.keys()
        assert {path for path in fields if fields[path]["is_known"]} == {
            f"{section}.kind" for section in ("task", "model", "method", "estimator")
        }


def test_whatever_is_sent_the_kind_of_task_can_be_chosen(http):
    for body in [b"{", b"[]", b"{}", b'{"task": 1}', b'{"task": {"kind": []}, "outer": 1}']:
        for path in ("/specs/check", "/specs/check/sweep"):
            fields = fields_in(problem(http.post(path, content=body), 422))
            assert "few_shot" in fields["task.kind"]["choices"]


def test_fields_follow_the_kinds_and_say_how_their_text_is_read(http):
    spec = {"task": {"kind": "optimizer", "family": "mine"}, "outer": {"optimizer": "sgd"}}
    fields = fields_in(http.post("/specs/check", json=spec).json())
    assert not {"task.networks", "model.kind", "outer.settings.beta_1"} & fields.keys()
    assert "maml" not in fields["method.kind"]["choices"]
    assert fields["outer.optimizer"]["decides"] == ["outer.settings"]
    paths = ["name", "init_from", "task.family", "task.horizon", "method.second_order"]
    assert [fields[path]["is_text"] for path in paths] == [True, True, True, False, False]


def test_an_optimizer_is_offered_a_keras_model_and_no_other(http):
    fields = fields_in(http.post("/specs/check", json={"task": {"kind": "optimizer"}}).json())
    assert fields["model.kind"]["choices"] == ["keras"]
    spec = {"task": {"kind": "optimizer"}, "model": {"kind": "keras"}}
    fields = fields_in(problem(http.post("/specs/check", json=spec), 422))
    assert {path for path in fields if fields[path]["is_required"]} >= {"task.dataset", "model.id"}
    assert not fields["task.group"]["is_required"]


def test_a_sweep_has_the_fields_of_all_its_jobs_and_the_defaults_that_they_share(http):
    sweep = {"spec": DIGITS, "values": {"method.kind": ["meta_lstm", "maml"], "seed": [0, 1]}}
    checked = http.post("/specs/check/sweep", json=sweep).json()
    fields = fields_in(checked)
    assert checked["jobs"] == 4
    assert {"method.hidden_size", "method.learning_rate"} < fields.keys()
    assert (fields["task.ways"]["is_known"], fields["model.head"]["is_known"]) == (True, False)
    assert not http.get("/sweeps").json()["items"]
