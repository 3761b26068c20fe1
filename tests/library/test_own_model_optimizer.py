"""An optimizer for the user's own Keras model, on their table or images."""

import numpy as np
import pytest

import stepsmith
from stepsmith.core.parts import PARTS
from stepsmith.core.runtime import tf
from stepsmith.errors import InputError, SpecError
from stepsmith.jobs.consistency import needed_bytes
from stepsmith.jobs.local import with_model
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.jobs.task_key import task_key
from stepsmith.kinds.optimizer.runs import Scorer
from stepsmith.resources.local import LocalResources
from tests.support.images import class_files, names, written
from tests.test_docs import blocks

import keras  # isort: skip

Dense, Input = keras.layers.Dense, keras.Input
ROWS = 240


def columns(**changes):
    """`row` tells the rows apart. The shops have 3 to 37 of them."""
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, ROWS)
    shop = np.repeat(np.arange(13), [3, 37, *[20] * 9, 12, 8])
    return {
        "row": np.arange(ROWS) + 0.5,
        "x": x,
        "colour": rng.choice(["red", "green"], ROWS),
        "shop": [f"shop {n}" for n in shop],
        "grade": np.digitize(x, [45, 55]) * 10,
        "y": 3 * x + shop + rng.normal(size=ROWS),
    } | changes


def as_csv(table, path):
    lines = [table, *zip(*table.values(), strict=True)]
    path.write_text("\n".join(",".join(map(str, line)) for line in lines))
    return path


def mlp(outputs=1, activation=None, inputs=None):
    """Without `inputs` it is not built, and has no weights."""
    layers = [Dense(4, "tanh"), Dense(outputs, activation)]
    return keras.Sequential([Input(inputs), *layers] if inputs else layers)


def parsed(model, table=None, sections=None, **task):
    on_table = {"dataset": "table", "target": "y", "features": ["row", "x"]}
    task = {"kind": "optimizer"} | (task if "dataset" in task else on_table | task)
    given, models = with_model({"task": task, "model": model} | (sections or {}))
    resources = LocalResources(frames={"table": table or columns()}, models=models)
    return parse_spec(given, resources), resources


def study_for(*arguments, **task):
    spec, resources = parsed(*arguments, **task)
    with resources:
        return run_of(spec, resources=resources).study


def real(examples):
    """The inputs and the targets, without padding."""
    inputs, (targets, _) = examples.at(np.arange(examples.filled))
    return tf.nest.map_structure(np.array, (inputs, targets))


def test_the_defaults_follow_the_model_and_the_data():
    spec, _ = parsed(mlp(), features=None, group="shop")
    assert spec.init_from == "pretrained"
    assert {"start", "adam"} <= set(spec.baselines)
    assert spec.task.objective == "held_out_loss"
    assert spec.task.features == ["row", "x", "colour", "grade"]
    assert (spec.task.batch_size, spec.task.horizon) == ((14, 14), (100, 100))
    assert (spec.task.scale_inputs, spec.task.scale_target) == (True, True)

    normalising = keras.Sequential([Input((2,)), keras.layers.Rescaling(0.1), Dense(1, "relu")])
    spec, _ = parsed(normalising, sections={"method": {"hidden_size": 2}}, batch_size=4)
    assert (spec.task.scale_inputs, spec.task.scale_target) == (False, False)
    assert (spec.init_from, spec.method.inner_steps) == (None, 20 * 144 // 4)


@pytest.mark.parametrize(
    ("model", "task", "field", "cause"),
    [
        (
            {"inputs": (3,)},
            {"features": ["x", "colour", "row"]},
            "model",
            "would get 4.*'colour' 2",
        ),
        ({"outputs": 2}, {}, "model", r"shape \(2,\), but 'y' needs \(1,\)"),
        ({"outputs": 2}, {"target": "grade"}, "model", r"\(1,\) .* or \(3,\) for 3 classes"),
        ({"outputs": 3}, {"target": "colour"}, "model", r"\(2,\) or \(1,\) for 2 classes"),
        ({}, {"target": None}, "task.target", "required for a table"),
        ({}, {"target": "z"}, "task.target", "no column 'z'"),
        ({}, {"features": ["x", "y"]}, "task.features", "not the target"),
        ({}, {"group": "colour"}, "task.group", "2 groups"),
        ({}, {"group": "x"}, "task.group", "too few groups of at least 4 rows"),
        ({}, {"dataset": "digits", "target": "y"}, "task.target", "does not apply to images"),
        ({"inputs": (9,)}, {"dataset": "digits"}, "model", r"\(8, 8, 1\), \(64,\)"),
        ({"inputs": (64,)}, {"dataset": "digits"}, "model", r"\(10,\) for 10 classes"),
    ],
)
def test_what_does_not_fit_is_refused_at_submission(model, task, field, cause):
    with pytest.raises(SpecError, match=cause) as caught:
        parsed(mlp(**model), **task)
    assert [each.field for each in caught.value.problems] == [field]


def test_a_dataset_needs_a_model_and_a_model_a_dataset():
    with pytest.raises(SpecError, match="model: should be your Keras model"):
        parse_spec({"task": {"kind": "optimizer", "dataset": "digits", "target": "y"}})
    with pytest.raises(SpecError, match=r"task\.dataset: is required"):
        stepsmith.train({"task": {"kind": "optimizer"}, "model": mlp()})


def test_memory_follows_the_model_and_scores_of_other_models_are_not_ranked_together():
    small, large = (parsed(keras.Sequential([Dense(n), Dense(n), Dense(1)])) for n in (8, 4000))
    assert needed_bytes(*large) - needed_bytes(*small) > 4 * 4 * 4000**2
    spec = small[0].model_dump()
    assert task_key(spec) != task_key(spec | {"model": {"kind": "keras", "id": "another"}})


def test_no_seed_trains_or_selects_on_the_test_rows_and_they_have_no_say_in_the_scaling():
    def rows_of(task):
        return [set(real(each)[0][:, 0]) for each in (task.training, task.held_out)]

    families = [study_for(mlp(), None, {"seed": n}, scale_inputs=False).family for n in (0, 1)]
    trained, tested = rows_of(families[0].sample("test", 0))
    tasks = [x.sample(part, 0) for x in families for part in ("train", "validation")]
    tasks += [x.tuning_task(x.workload_number("test", 0), 0) for x in families]
    used = set().union(*(rows for task in tasks for rows in rows_of(task)))
    assert used.isdisjoint(tested)
    assert len(used | tested) == ROWS

    is_held_out = ~np.isin(columns()["row"], [*trained])
    wild = {name: np.where(is_held_out, 1e6, columns()[name]) for name in "xy"}
    for values in real(study_for(mlp(), columns(**wild)).family.sample("test", 0).training):
        np.testing.assert_allclose([values.mean(0), values.std(0) - 1], 0, atol=1e-5)


def test_groups_are_split_whole_and_the_baselines_are_tuned_on_no_test_group():
    study, shops = study_for(mlp(), group="shop", scale_inputs=False), np.array(columns()["shop"])

    def shops_of(task):
        training, held_out = (real(x)[0][:, 0].astype(int) for x in (task.training, task.held_out))
        assert set(training).isdisjoint(held_out)
        (shop,) = {*shops[training], *shops[held_out]}
        assert len(training) + len(held_out) == (shops == shop).sum()
        return shop

    family = study.family
    found = {part: {shops_of(family.sample(part, n)) for n in range(8)} for part in PARTS}
    assert [len(found[part]) for part in PARTS] == [8, 2, 2]
    assert len(set().union(*found.values())) == 12
    first, second = (family.workload_number("test", n) for n in range(2))
    assert family.tuned_as(second) == first
    assert {shops_of(family.tuning_task(first, n)) for n in range(2)} == found["validation"]
    assert study.provenance.caveats == ["Groups of fewer than 4 rows were left out: 'shop 0'."]


def test_padding_counts_neither_in_a_groups_batches_nor_in_its_losses(monkeypatch):
    monkeypatch.setattr("stepsmith.kinds.optimizer.workloads.task.SCORED_AT_ONCE", 7)
    model = mlp(inputs=(2,))
    family = study_for(model, group="shop", batch_size=3).family
    tasks = (family.task_on(number, "test", 0) for number in range(12))
    task = next(each for each in tasks if each.training.filled == 9 < each.training.size)
    for which, examples in {"training_loss": task.training, "held_out_loss": task.held_out}.items():
        inputs, targets = real(examples)
        expected = np.mean((model(inputs) - targets) ** 2)
        assert float(task.final_loss(task.initial_params, which)) == pytest.approx(expected, 1e-5)
    for first in (0, 3):
        epoch = [task.loss(task.initial_params, step) for step in range(first, first + 3)]
        whole = task.final_loss(task.initial_params, "training_loss")
        assert np.mean(epoch) == pytest.approx(float(whole), 1e-5)


@pytest.mark.parametrize(
    ("target", "outputs", "activation"),
    [("grade", 3, None), ("grade", 3, "softmax"), ("colour", 1, None), ("colour", 1, "sigmoid")],
)
def test_classes_are_scored_by_cross_entropy_from_logits_or_probabilities(
    target, outputs, activation
):
    model = mlp(outputs, activation, (2,))
    task = study_for(model, target=target, scale_inputs=False).family.sample("test", 0)
    inputs, labels = real(task.held_out)
    cells = columns()[target]
    np.testing.assert_array_equal(np.unique(cells)[labels], cells[inputs[:, 0].astype(int)])
    model.layers[-1].activation = None
    logits = np.pad(model(inputs), [(0, 0), (int(outputs == 1), 0)])
    expected = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels])
    loss = task.final_loss(task.initial_params, "held_out_loss")
    assert float(loss) == pytest.approx(expected, 1e-4)


def test_a_category_that_training_lacks_keeps_its_place_among_the_inputs():
    task = {"features": ["row", "colour"], "scale_inputs": False}
    held_out = study_for(mlp(), **task).family.sample("test", 0).held_out
    colours, rare = columns()["colour"], real(held_out)[0][:, 0].astype(int)[:3]
    colours[rare] = "blue"
    study = study_for(mlp(inputs=(4,)), columns(colour=colours), **task)
    inputs, _ = real(study.family.sample("test", 0).held_out)
    expected = colours[inputs[:, 0].astype(int), None] == ["never", "green", "red"]
    np.testing.assert_array_equal(inputs[:, 1:], expected)


def test_uploaded_weights_start_every_run_and_frozen_ones_are_not_trained():
    model = mlp(inputs=(2,))
    model.layers[0].trainable = False
    study = study_for(model)
    for index in (0, 1):
        params = study.family.sample("train", index).initial_params
        for found, given in zip(params, model.layers[1].get_weights(), strict=True):
            np.testing.assert_array_equal(found, given)
    assert "standardised inputs and a standardised target" in study.provenance.caveats[-1]
    first, second = (study_for(mlp()).family.sample("train", n).initial_params for n in (0, 1))
    assert not np.allclose(first[0], second[0])


def test_the_held_out_loss_has_the_training_rows_statistics_and_no_dropout():
    norm = keras.layers.BatchNormalization()
    model = keras.Sequential([Input((2,)), norm, keras.layers.Dropout(0.5), Dense(1)])
    task = study_for(model, scale_inputs=False).family.sample("test", 0)
    training, (inputs, targets) = real(task.training)[0], real(task.held_out)
    norm.moving_mean.assign(training.mean(0))
    norm.moving_variance.assign(training.var(0))
    loss = task.final_loss(task.initial_params, "held_out_loss")
    assert float(loss) == pytest.approx(np.mean((model(inputs) - targets) ** 2), 1e-4)


def test_named_inputs_get_their_columns_and_an_embedding_its_own_numbers():
    def model(rows):
        x, grade = Input((1,), name="x"), Input((), dtype="int32", name="grade")
        return keras.Model([x, grade], Dense(1)(x) + keras.layers.Embedding(rows, 1)(grade))

    (x, grades), _ = real(study_for(model(21), features=None).family.sample("test", 0).training)
    assert (x.std(), set(grades)) == (pytest.approx(1), {0, 10, 20})
    with pytest.raises(InputError, match=r"range of values: .* 20 is not in \[0, 20\)"):
        study_for(model(20), features=None)


def test_an_array_is_an_input_or_a_target_of_its_own_shape():
    series = np.random.default_rng(0).normal(size=(ROWS, 5, 2)).astype(np.float32)
    model = keras.Sequential([Input((5, 2)), keras.layers.Conv1D(2, 3)])
    table = {"x": series, "y": series[:, 2:]}
    task = study_for(model, table, features=None).family.sample("test", 0)
    inputs, targets = real(task.held_out)
    expected = np.mean((model(inputs) - targets.reshape(-1, 3, 2)) ** 2)
    assert Scorer().first_loss(task, "held_out_loss") == pytest.approx(expected, 1e-5)


def test_images_are_fitted_to_the_model_which_gets_all_of_their_classes(tmp_path):
    written(tmp_path / "pets", class_files(names(20), 5))
    layers = [keras.layers.Conv2D(2, 3), keras.layers.Flatten(), Dense(20)]
    model = keras.Sequential([Input((6, 7, 3)), *layers])
    task = study_for(model, dataset=str(tmp_path / "pets")).family.sample("test", 0)
    (images, labels), (held_out, _) = real(task.training), real(task.held_out)
    assert (images.shape, set(labels)) == ((60, 6, 7, 3), set(range(20)))
    assert 0.5 < images.max() <= 1
    assert {x.tobytes() for x in images}.isdisjoint(x.tobytes() for x in held_out)

    raw = study_for(mlp(10, inputs=(64,)), dataset="digits", scale_inputs=False)
    assert real(raw.family.sample("test", 0).training)[0].max() == pytest.approx(16)


@pytest.mark.usefixtures("without_xla")
def test_a_job_on_groups_trains_the_model_and_evaluate_repeats_its_result(tmp_path):
    path, model = as_csv(columns(), tmp_path / "shops.csv"), mlp()
    task = {"kind": "optimizer", "dataset": str(path), "target": "y", "group": "shop"}
    evaluation = {"tasks": 4, "tuning_tasks": 2, "baselines": ["adam"]}
    spec = {
        "task": task | {"features": ["x"], "horizon": 30},
        "model": model,
        "method": {"kind": "adam", "learning_rate": 0.1},
        "outer": {"steps": 2, "meta_batch": 2, "validation_tasks": 2},
        "evaluation": evaluation,
    }
    result = stepsmith.train(spec, out=tmp_path / "phi").result
    assert 10**result.learned.mean < 0.1
    assert str(tmp_path).encode() not in (tmp_path / "phi").read_bytes()

    # The two runs on a group count once, so the interval has one degree of freedom.
    losses = np.log10([each.runs["learned"].held_out_loss for each in result.details])
    first, second = losses.reshape(2, 2).mean(0)
    assert result.learned.ci95 == pytest.approx(12.706 * abs(first - second) / 2, 1e-3)

    learned = stepsmith.load(tmp_path / "phi")
    again = learned.evaluate(path, model=model, evaluation=evaluation | {"baselines": []})
    assert again.learned.mean == result.learned.mean
    with pytest.raises(SpecError, match="model: should be your Keras model"):
        learned.evaluate(path)


@pytest.mark.usefixtures("without_xla")
def test_the_guides_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    as_csv({"area": columns()["x"], "price": columns()["y"]}, tmp_path / "houses.csv")
    smaller = {
        "outer": {"steps": 1, "meta_batch": 1, "validation_tasks": 2},
        "evaluation": {"tasks": 2, "baselines": []},
    }
    train = stepsmith.train
    monkeypatch.setattr(stepsmith, "train", lambda spec: train(spec | smaller))
    (example,) = (each for each in blocks("optimizer.md", "python") if "houses.csv" in each)
    exec(example, found := {})
    assert "the φ that it started from" in capsys.readouterr().out
    assert found["optimizer"].total_steps == 100
    assert 10 ** found["learned"].result.learned.mean < 0.1
