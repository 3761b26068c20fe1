import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.spec import read_spec
from tests.support.specs import few_shot, optimizer

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").rglob("*.json"))

CANNOT_FIT = few_shot(
    task={"image_size": 128},
    model={"kind": "conv4", "filters": 256},
    method={"inner_steps": 200, "hidden_size": 128},
)


def one_network(**fields):
    return optimizer(task={"networks": [fields]})


HUGE = {"datasets": ["omniglot"], "width": 1024, "depth": 8, "batch_size": 4096, "image_size": 28}
REFUSED = [
    ({}, "task", "is required"),
    ([], "spec", "should be an object"),
    ({"task": {"dataset": "digits"}}, "task.kind", "is required"),
    (few_shot(colour="red"), "colour", "not a known field"),
    (few_shot(method={"hiden_size": 1}), "method.hiden_size", "not a known field"),
    (few_shot(method={"kind": "adam", "hidden_size": 1}), "method.hidden_size", "not a known"),
    (few_shot(method={"kind": "lion"}), "method.kind", "meta_lstm"),
    (few_shot(method={"kind": "coordinate_lstm"}), "method.kind", "needs a task of kind optimizer"),
    (optimizer(method={"kind": "meta_lstm"}), "method.kind", "needs a task of kind few_shot"),
    (few_shot(outer={"learning_rate": float("nan")}), "outer.learning_rate", "finite"),
    (few_shot(outer={"learning_rate": "Infinity"}), "outer.learning_rate", "finite"),
    (few_shot(outer={"learning_rate": None}), "outer.learning_rate", "only adafactor"),
    (few_shot(outer={"settings": {"epsilon_1": 1}}), "outer.settings.epsilon_1", "not a known"),
    (few_shot(outer={"steps": 0}), "outer.steps", "init_from"),
    (few_shot(outer={"steps": True}), "outer.steps", "a number"),
    (few_shot(task={"ways": 11}), "task.ways", "has 10 classes"),
    (few_shot(task={"train_ways": 11}), "task.train_ways", "10 classes train"),
    (few_shot(task={"split": "lake"}), "task.split", "should be standard"),
    (few_shot(task={"dataset": "omniglot", "split": "lake", "ways": 21}), "task.ways", "has 20"),
    (few_shot(task={"dataset": "omniglot", "flip": True}), "task.flip", "mirrors"),
    (few_shot(task={"extra_datasets": ["digits"]}), "task.extra_datasets.0.dataset", "twice"),
    (few_shot(task={"train_ways": 4}, model={"head": "random"}), "task.train_ways", "should be 3"),
    (few_shot(model={"kind": "conv4", "filters": [8, 8]}), "model.filters", "at least 4"),
    (few_shot(method={"kind": "prototypes", "inner_steps": 0}), "model.head", "class_means"),
    (optimizer(model={"kind": "mlp"}), "model", "task.networks"),
    (optimizer(task={"width": [9, 8]}), "task.width", "[low, high]"),
    (optimizer(task={"datasets": ["digits", "omniglot"]}), "task.workloads", "use 'omniglot'"),
    (
        optimizer(task={"networks": [{"kind": "embedding", "depth": 2}]}),
        "task.networks.0.depth",
        "does not apply",
    ),
    (one_network(kind="embedding", start="lora"), "task.networks.0.start", "no kernel"),
    (one_network(kind="convnet", data="text"), "task.networks.0.kind", "where data is text"),
    (one_network(kind="mlp", data="table", image_size=8), "task.networks.0.image_size", "table"),
    (optimizer(outer={"validation_tasks": 1}), "outer.validation_tasks", "at least 2"),
    (optimizer(task={"depth": 9}), "task.depth", "from 1 to 8"),
    (
        optimizer(task={"networks": ["mlp", "gan"], "workloads": 2}),
        "task.networks.1.kind",
        "convnet",
    ),
    (optimizer(task={"networks": ["mlp", "convnet"]}), "task.workloads", "the 2 networks"),
    ({"task": {"kind": "optimizer", "family": "a", "width": 8}}, "task.width", "not a known"),
    ({"task": {"kind": "optimizer", "family": "os:system"}}, "task.family", "pattern"),
    (optimizer(method={"inner_steps": 7}), "method.inner_steps", "should be 6"),
    (optimizer(method={"batch_size": 7}), "method.batch_size", "task.batch_size"),
    (optimizer(method={"second_order": True}), "method.second_order", "backprop only"),
    (optimizer(estimator={"truncation": 5}), "estimator.truncation", "not a known"),
    (few_shot(estimator={"kind": "es"}), "estimator.kind", "should be backprop"),
    (few_shot(evaluation={"long_tasks": 2}), "evaluation.long_tasks", "optimizer tasks only"),
    (optimizer(task={"networks": ["convnet"]} | HUGE), "spec", "GiB of memory"),
    (optimizer(method={"adapt": "head"}), "method.adapt", "should be all"),
    (optimizer(evaluation={"baselines": ["no_inner_steps"]}), "evaluation.baselines", "a start"),
    (CANNOT_FIT, "spec", "GiB of memory"),
    (few_shot(task={"shots": 31}), "task.shots", "need 35 examples"),
    (
        few_shot(task={"dataset": "omniglot", "queries": 20}),
        "task.queries",
        "'Kannada/character01' has 20",
    ),
    (few_shot(task={"dataset": "/etc/passwd"}), "task.dataset", "digits, fashion_mnist, omniglot"),
    (optimizer(task={"datasets": ["digits", "mnist"]}), "task.datasets.1", "not a dataset"),
    (few_shot(method={"batch_size": 7}), "method.batch_size", "6 support examples"),
    (few_shot(estimator={"truncation": 1}), "estimator.truncation", "optimizer tasks only"),
    (few_shot(method={"inner_steps": 201}), "method.inner_steps", "at most 200"),
    (
        {"task": {"kind": "sinusoid"}, "model": {"norm": "conditional_layer"}},
        "model.norm",
        "support set",
    ),
    (few_shot(evaluation={"baselines": ["adam", "adam"]}), "evaluation.baselines", "twice"),
    (few_shot(name="a\0b"), "name", "control characters"),
    (few_shot(name="\ud800"), "name", "unicode"),
]


@pytest.mark.parametrize(("spec", "field", "cause"), REFUSED)
def test_a_bad_spec_is_refused_naming_the_field_and_the_cause(spec, field, cause):
    with pytest.raises(SpecError) as caught:
        parse_spec(json.dumps(spec).encode())
    (problem,) = caught.value.problems
    assert problem.field == field
    assert cause in problem.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"task": ', "line 1 column 10"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 50_000, "nested too deeply"),
        (b" " * 70_000, "larger than 65536 bytes"),
        (b'{"seed": 1, "seed": 2}', "seed: is given twice"),
    ],
)
def test_text_that_is_no_spec_is_refused(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse_spec(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_the_same_spec(encoding, tmp_path):
    spec = few_shot(name="φ für Ωmniglot")
    text = json.dumps(spec, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "spec.json").write_bytes(text.encode(encoding))
    assert parse_spec(tmp_path / "spec.json") == parse_spec(spec)


YAML = """# φ
name: 2026-01-31
task: {kind: few_shot, dataset: digits}
outer:
  learning_rate: 1e-3
  steps: 1_000
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_write_it_is_the_same_spec(encoding, tmp_path):
    (tmp_path / "spec.YML").write_bytes(YAML.replace("\n", "\r\n").encode(encoding))
    assert read_spec(tmp_path / "spec.YML") == {
        "name": "2026-01-31",
        "task": {"kind": "few_shot", "dataset": "digits"},
        "outer": {"learning_rate": 0.001, "steps": 1000},
    }


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", "duplicate key .* line 2"),
        ("task:\n\tkind: x", "line 2"),
        ("name: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("[" * 5000, "nested too deeply"),
        ("a: &a [*a]", "nested too deeply"),
        (LAUGHS, "more than 65536 values"),
        ("", "should be an object"),
    ],
    ids=range(7),
)
def test_yaml_that_is_no_spec_is_refused(text, cause, tmp_path):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(SpecError, match=cause):
        parse_spec(tmp_path / "spec.yaml")


@pytest.mark.parametrize(
    ("spec", "meant"),
    [
        (few_shot(method={"hiden_size": 1}), "hidden_size"),
        (few_shot(task={"Shots": 1}), "shots"),
        (few_shot(steps=1), "outer.steps"),
        (few_shot(task={"inner_steps": 1}), "method.inner_steps"),
        (few_shot(outer={"settings": {"beta1": 0.5}}), "beta_1"),
        (optimizer(task={"networks": [{"kind": "mlp", "widht": 8}]}), "width"),
        (optimizer(task={"dataset": "digits"}), "datasets"),
    ],
)
def test_a_misspelt_or_misplaced_field_suggests_the_right_one(spec, meant):
    with pytest.raises(SpecError, match=rf"is not a known field; did you mean {meant}\?$"):
        parse_spec(spec)


@pytest.mark.parametrize(
    ("task", "method"),
    [
        ({"kind": "few_shot", "dataset": "omniglot"}, "meta_lstm"),
        ({"kind": "sinusoid"}, "maml"),
        ({"kind": "optimizer"}, "tensor_lstm"),
        ({"kind": "optimizer", "family": "mine"}, "tensor_lstm"),
    ],
)
def test_only_the_task_is_required_and_the_filled_in_spec_means_the_same(task, method):
    spec = parse_spec({"task": task})
    assert spec.method.kind == method
    assert spec.evaluation.baselines[:2] == ["adam", "adafactor"]
    assert parse_spec(spec.model_dump_json().encode()) == spec


def test_a_range_takes_whole_numbers_as_other_fields_do():
    task = parse_spec(optimizer(task={"width": 8.0, "horizon": [5.0, "6"]})).task
    assert (task.width, task.horizon) == ((8, 8), (5, 6))


def test_the_examples_are_valid():
    assert len({parse_spec(path).name for path in EXAMPLES}) == len(EXAMPLES) > 0


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("base", [few_shot(), optimizer(method={"kind": "adafactor"})])
@given(value=JSON)
def test_any_value_in_any_field_is_accepted_or_refused_as_a_spec_error(base, value):
    full = parse_spec(base).model_dump(mode="json")
    changed = [full | {name: value} for name in full] + [
        full | {name: section | {field: value}}
        for name, section in full.items()
        if isinstance(section, dict)
        for field in section
    ]
    for spec in changed:
        try:
            outcome = parse_spec(json.dumps(spec).encode()).model_dump_json()
        except SpecError as error:
            outcome = str(error)
        assert outcome.encode()  # text that can be sent, either way
