"""The models that optimizers are trained on: built-in families, uploads, and a user's own."""

import random
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

import stepsmith
from stepsmith.core import runtime
from stepsmith.core.runtime import tf
from stepsmith.errors import FamilyError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.kinds.optimizer.spec import NetworkKind, OwnWorkloads
from stepsmith.kinds.optimizer.workloads.base import Pairs
from stepsmith.kinds.optimizer.workloads.layers import Layers
from stepsmith.kinds.optimizer.workloads.own import own_workload
from stepsmith.rules import rule_for
from tests.support.images import class_files, names, written
from tests.support.runs import family_for
from tests.support.specs import optimizer

import keras  # isort: skip


def family(**task):
    return family_for(parse_spec(optimizer(task=task)))


@pytest.mark.parametrize("kind", get_args(NetworkKind))
def test_every_tensor_of_every_network_has_a_gradient_and_adam_trains_it(kind):
    task = family(networks=[kind], depth=2, width=16, horizon=150).sample("train", 0)
    with tf.GradientTape() as tape:
        tape.watch(task.initial_params)
        loss = task.loss(task.initial_params, 0)
    assert all(g is not None for g in tape.gradient(loss, task.initial_params))
    spec = parse_spec(optimizer(method={"kind": "adam", "learning_rate": 0.02}))
    rule, scorer = rule_for(spec.method), Scorer()
    end = Stepper(rule).run(rule.initial_phi(None, ()), task).params
    assert scorer.loss(task, end, "training_loss") < 0.7 * scorer.first_loss(task, "training_loss")


def test_the_transformer_does_not_see_the_token_that_it_predicts():
    task = family(networks=["transformer"]).sample("train", 0)
    tokens = task.training.inputs[:1].numpy()

    def logits(tokens):
        remaining = iter(task.initial_params)
        layers = Layers(task.model.style, lambda _: next(remaining))
        return task.model._outputs(layers, tf.constant(tokens)).numpy()

    before = logits(tokens)
    tokens[0, 5] += 1
    assert np.flatnonzero(abs(logits(tokens) - before).max(1) > 1e-6)[0] == 5
    np.testing.assert_array_equal(task.training.inputs[:, 1:], task.training.targets[:, :-1])


def test_draws_cover_the_ranges_and_a_network_may_have_its_own():
    networks = ["mlp", {"kind": "autoencoder", "width": 100}]
    ranges = {"width": [4, 6], "depth": [1, 2], "batch_size": [7, 9], "horizon": [10, 12]}
    drawn = family(networks=networks, workloads=40, image_size=[6, 20], **ranges)
    tasks = [drawn.sample("train", index) for index in range(40)]
    assert {task.model.width for task in tasks[::2]} == {4, 5, 6}
    assert {task.model.width for task in tasks[1::2]} == {100}
    assert {task.model.depth for task in tasks} == {1, 2}
    assert {task.batch_size for task in tasks} == {7, 8, 9}
    assert {int(task.horizon) for task in tasks} == {10, 11, 12}
    assert {task.model.inputs[0] for task in tasks} == {6, 7, 8}  # never above the digits' own 8


def test_every_network_draws_the_tasks_that_it_did_in_the_first_release():
    """A stopped job draws them again. These losses were computed by 0.1.0."""
    first = {"mlp": 2.4262, "convnet": 5.8496, "autoencoder": 0.7822, "transformer": 5.5102}
    first |= {"recurrent": 5.0605, "regression": 2.4616, "embedding": 29.4479}
    drawn = family_for(parse_spec({"task": {"kind": "optimizer", "networks": [*first]}}))
    tasks = [drawn.sample("train", index) for index in range(len(first))]
    losses = [task.loss(task.initial_params, 3) for task in tasks]
    np.testing.assert_allclose(losses, [*first.values()], rtol=1e-3)


def test_the_test_has_workloads_of_its_own():
    drawn = family(workloads=3, width=[4, 1000])
    seen = {
        part: {drawn.sample(part, index).model for index in range(6)}
        for part in ("train", "validation", "test")
    }
    assert seen["train"] == seen["validation"]
    assert len(seen["train"] | seen["test"]) == 6


def test_each_epoch_sees_every_example_once_in_a_new_order():
    class Rows:
        def loss(self, params, batch, step):
            return batch.targets.numpy().tolist()

    task = family(examples=48).sample("train", 0)
    task = task._replace(model=Rows(), training=Pairs(tf.range(48), tf.range(48)))
    epochs = [[task.loss([], step) for step in range(first, first + 3)] for first in (0, 3)]
    assert [sorted(np.ravel(epoch)) for epoch in epochs] == [list(range(48))] * 2
    assert set(map(frozenset, epochs[0])).isdisjoint(map(frozenset, epochs[1]))


@pytest.mark.parametrize("classes", [3, 20])
@pytest.mark.usefixtures("without_xla")
def test_a_folder_of_images_is_a_dataset_whether_or_not_it_holds_classes_out(classes, tmp_path):
    written(tmp_path / "pets", class_files(names(classes), 10))
    task = {"datasets": [str(tmp_path / "pets"), "digits"], "workloads": 2, "horizon": 40}
    spec = optimizer(
        task=task, method={"kind": "adam"}, outer={"steps": 1}, evaluation={"tasks": 2}
    )
    details = stepsmith.train(spec).result.details
    assert ["local dataset 1" in each.workload for each in details] == [True, False]
    assert not details[0].runs["learned"].diverged


def lines(rng, **changes):
    """Two inputs, dropout, batch normalisation, a penalty and a weight that nothing uses."""
    slope = rng.normal(size=(3, 1))

    def model():
        x, group = keras.Input((3,)), keras.Input((), dtype="int32")
        hidden = keras.layers.Dense(8, kernel_regularizer="l2")(x)
        hidden += keras.layers.Embedding(2, 8)(group)
        hidden = keras.layers.Dropout(0.1)(keras.layers.BatchNormalization()(hidden))
        head = keras.layers.Dense(1)
        head.unused = head.add_weight(shape=(2,))
        return keras.Model([x, group], head(hidden))

    def examples():
        x = rng.normal(size=(100, 3))
        return [x, rng.integers(0, 2, 100)], x @ slope

    parts = {part: examples() for part in ("train", "validation", "test")}
    return stepsmith.Workload(model, keras.losses.mean_squared_error, **parts | changes)


OWN = optimizer() | {"task": {"workloads": 1, "horizon": 60, "batch_size": 16}}


def test_a_users_own_family_trains_and_leaves_their_random_state_alone(tmp_path):
    state = random.getstate()
    spec = OWN | {"outer": {"steps": 2, "meta_batch": 2, "validation_tasks": 2}}
    first, second = (stepsmith.train(spec, family=lines, out=tmp_path / name) for name in "ab")
    assert random.getstate() == state
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert stepsmith.load(tmp_path / "a").spec.task.family == "lines"
    curve = first.result.learned.curves["loss"]
    assert curve[-1] < 0.3 * curve[0]
    assert len({each.runs["learned"].training_loss for each in second.result.details}) == 4


def test_dropout_changes_from_step_to_step_and_a_held_out_loss_has_no_penalty():
    own = OwnWorkloads(kind="optimizer", family="lines")
    workload = own_workload(own, lines, np.random.default_rng(0), 0)
    params = workload.model.initial_params(np.random.default_rng(0))
    losses = [workload.model.loss(params, workload.examples["train"], step) for step in (0, 1, 0)]
    assert losses[0] == losses[2] != losses[1]
    held_out = workload.model.loss(params, workload.examples["train"], 0, held_out=True)
    assert held_out < losses[0] - 0.01


def test_a_frozen_layer_does_not_leave_dropout_on_for_the_held_out_loss():
    def model():
        frozen = keras.layers.Dense(8, trainable=False)
        return keras.Sequential([frozen, keras.layers.Dropout(0.5), keras.layers.Dense(1)])

    def family(rng):
        pairs = rng.normal(size=(20, 3)), rng.normal(size=(20, 1))
        return stepsmith.Workload(model, keras.losses.MeanSquaredError(), pairs, pairs, pairs)

    own, rng = OwnWorkloads(kind="optimizer", family="frozen"), np.random.default_rng(0)
    workload = own_workload(own, family, rng, 0)
    params, examples = workload.model.initial_params(rng), workload.examples["test"]
    first, second = (workload.model.loss(params, examples, step, held_out=True) for step in (0, 1))
    assert first == second


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        (lambda rng: None, "should return a stepsmith.Workload"),
        (lambda rng: lines(rng, test=(np.ones((5, 3)), np.ones(4))), r"test .* \[4, 5\] rows"),
        (lambda rng: replace(lines(rng), loss=lambda y, out: -9 - out**2), "finite and positive"),
    ],
)
def test_a_faulty_family_gets_an_error_that_names_the_cause(family, cause):
    with pytest.raises(FamilyError, match=cause):
        stepsmith.train(OWN, family=family)


def test_a_family_that_is_not_installed_is_named():
    with pytest.raises(FamilyError, match=r"no task family 'os\.system' is installed"):
        stepsmith.train({"task": {"kind": "optimizer", "family": "os.system"}})


def test_near_the_systems_limit_of_memory_maps_runs_go_on_without_xla(monkeypatch, caplog):
    task, rule = family().sample("train", 0), rule_for(parse_spec(optimizer()).method)
    phi = stepsmith.pretrained().phi
    with_xla = Stepper(rule).run(phi, task).params
    monkeypatch.setattr(runtime, "_SPARE_MAPS", 2**31)
    without = Stepper(rule).run(phi, task).params
    assert "Going on without XLA" in caplog.text
    np.testing.assert_allclose(with_xla[0], without[0], atol=1e-3)
