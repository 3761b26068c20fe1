import copy
import gc

import numpy as np
import pytest

import stepsmith
from stepsmith.core.runtime import tf
from stepsmith.data.images import built_in
from stepsmith.errors import DeviceUnavailableError, DivergedError
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.jobs.example_specs import example_file
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.kinds import recipe_for
from stepsmith.spec import read_spec
from stepsmith.training.observer import Observer, Stopped
from tests.support.specs import DIVERGING, few_shot, optimizer


def same_phi(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def longer_runs(**changes):
    return optimizer(task={"horizon": 24}, estimator={"truncation": 3}, **changes)


@pytest.mark.parametrize("estimator", ["es", "pes"])
def test_evolution_improves_on_the_untrained_rule(estimator):
    spec = optimizer(
        task={"horizon": 40},
        method={"kind": "adam", "learning_rate": 1e-3},
        estimator={"kind": estimator},
        outer={"steps": 40, "learning_rate": 0.1, "validate_every": 20, "validation_tasks": 6},
        evaluation={"baselines": ["untrained"]},
    )
    assert stepsmith.train(spec).result.baselines[0].verdict == "better"


@pytest.mark.parametrize(
    ("make", "method", "outer"),
    [(few_shot, {}, "adam"), (longer_runs, {"kind": "coordinate_lstm"}, "adafactor")],
)
@pytest.mark.usefixtures("without_xla")
def test_meta_training_lowers_the_loss_and_records_every_step(make, method, outer):
    spec = make(method=method, outer={"optimizer": outer, "steps": 105, "validate_every": 25})
    trained = stepsmith.train(spec)
    assert set(trained.metrics) == set(recipe_for(spec["task"]["kind"]).series(spec["task"]))
    assert trained.metrics["loss"]["steps"] == list(range(1, 106))
    assert trained.metrics["validation_loss"]["steps"] == [25, 50, 75, 100, 105]
    loss = trained.metrics["loss"]["values"]
    assert np.mean(loss[-10:]) < 0.9 * np.mean(loss[:3])


@pytest.mark.usefixtures("without_xla")
def test_the_phi_that_is_kept_is_the_best_on_validation_not_the_last():
    outer = {"steps": 30, "validate_every": 1, "learning_rate": 0.8, "schedule": "constant"}
    outer |= {"validation_tasks": 12}  # These are enough to show a gain over the start.
    trained = stepsmith.train(optimizer(method={"kind": "sgd"}, outer=outer))
    best_step = 1 + np.argmin(trained.metrics["validation_loss"]["values"])
    assert trained.metadata.step == trained.result.protocol.weights_step == best_step < 30
    shorter = stepsmith.train(
        optimizer(method={"kind": "sgd"}, outer=outer | {"steps": int(best_step)})
    )
    assert same_phi(trained.phi, shorter.phi)


class Recording(Observer):
    def __init__(self):
        self.begin()

    def begin(self, stop_at_call=None):
        self.points, self.calls, self.stop_at_call = {}, 0, stop_at_call

    def on_points(self, step, points):
        self.points[step] = points

    def on_checkpoint(self, state, weights):
        self.checkpoint, self.weights = state.to_bytes(), weights.to_bytes()

    def keep_going(self):
        self.calls += 1
        return self.stop_at_call is None or self.calls < self.stop_at_call


@pytest.mark.parametrize(
    "spec",
    [
        few_shot(model={"kind": "conv4", "filters": 4, "norm": "batch"}, method={"batch_size": 4}),
        few_shot(model={"head": "class_means"}, outer={"meta_batch": 3}),
        optimizer(outer={"optimizer": "adafactor", "learning_rate": None}),
        optimizer(task={"horizon": 7}, estimator={"kind": "pes", "truncation": 2}),
    ],
    ids=["few_shot", "meta-batches", "es", "pes"],
)
def test_a_stopped_run_resumes_bit_for_bit(spec):
    spec, first, second = parse_spec(spec), Recording(), Recording()
    (run := run_of(spec, first)).train()
    unbroken = copy.copy(first)
    first.begin(stop_at_call=19)
    with pytest.raises(Stopped):
        run.train()  # from the start again, with the graphs that it has compiled
    state = TrainingState.from_bytes(first.checkpoint)
    assert 0 < state.step == max(first.points) < spec.outer.steps
    run_of(spec, second).train(state)
    assert first.points | second.points == unbroken.points
    assert (second.checkpoint, second.weights) == (unbroken.checkpoint, unbroken.weights)


@pytest.mark.parametrize("make", [few_shot, optimizer])
@pytest.mark.usefixtures("without_xla")
def test_changing_the_test_images_changes_neither_phi_nor_the_tuning(make, monkeypatch):
    spec = make(evaluation={"baselines": ["adam"]})
    before, digits = stepsmith.train(spec), built_in.load_dataset("digits")
    parts = digits.parts | {
        "test": [each._replace(images=255 - each.images) for each in digits.parts["test"]]
    }
    monkeypatch.setitem(built_in._LOADERS, "digits", lambda *_: parts)
    after = stepsmith.train(spec)
    assert same_phi(before.phi, after.phi)
    assert before.result.baselines[0].settings == after.result.baselines[0].settings
    assert before.result.learned.other_scores != after.result.learned.other_scores
    assert before.result.protocol.split_digest != after.result.protocol.split_digest


@pytest.mark.parametrize("name", ["digits-coordinate-lstm", "digits-optimizer"])
@pytest.mark.usefixtures("without_xla")
@pytest.mark.slow
def test_the_optimizer_examples_stay_finite(name):
    spec = read_spec(example_file(name))
    spec["outer"] = {"steps": 8, "meta_batch": 1, "validate_every": 8, "validation_tasks": 2}
    spec["evaluation"] = {"tasks": 2, "long_tasks": 0, "baselines": []}
    spec["task"] |= {"workloads": 4 if name == "digits-optimizer" else 1}
    trained = stepsmith.train(spec)
    assert np.isfinite(trained.metrics["loss"]["values"]).all()
    assert trained.result.learned.diverged == 0


@pytest.mark.parametrize("estimator", ["es", "pes", "backprop"])
@pytest.mark.usefixtures("without_xla")
def test_outer_steps_leave_no_graphs_or_tensors_behind(estimator):
    alive = []

    def count(step, points):
        if step in (12, 36):
            gc.collect()
            alive.append(sum(issubclass(type(x), tf.Graph | tf.Tensor) for x in gc.get_objects()))

    outer = {"steps": 36, "validate_every": 4}
    spec = optimizer(task={"horizon": 3}, estimator={"kind": estimator}, outer=outer)
    stepsmith.train(spec, on_step=count)
    assert alive[1] - alive[0] < 24  # fewer than one for each step


def test_a_diverging_run_names_the_step_and_keeps_its_last_good_phi(tmp_path):
    steps = []
    with pytest.raises(DivergedError) as caught:
        stepsmith.train(
            DIVERGING,
            out=tmp_path / "phi",
            on_step=lambda step, _: steps.append(step),
        )
    assert steps[-1] > 1
    assert f"at step {steps[-1]};" in str(caught.value)
    kept = stepsmith.load(tmp_path / "phi")
    assert same_phi(kept.phi, caught.value.learned.phi)
    support, queries = next(kept.test_episodes())
    assert np.isfinite(kept.adapt(*support).predict_proba(queries.images)).all()


@pytest.mark.parametrize("rate", [1e6, 1e300])
@pytest.mark.usefixtures("without_xla")
def test_a_phi_that_explodes_has_diverged_even_while_its_loss_is_finite(rate):
    with pytest.raises(DivergedError, match=r"weight of φ grew .* step 1; the weights of step 0"):
        stepsmith.train(optimizer(outer={"steps": 1, "learning_rate": rate}))


def test_a_file_that_cannot_be_written_is_refused_before_the_first_step(tmp_path):
    steps = []
    with pytest.raises(IsADirectoryError):
        stepsmith.train(few_shot(), out=tmp_path, on_step=lambda step, _: steps.append(step))
    assert steps == []


def test_asking_for_a_gpu_that_is_not_there_is_an_error(monkeypatch):
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [])
    with pytest.raises(DeviceUnavailableError, match="gpu"):
        stepsmith.train(few_shot(device="gpu"))
