"""What helps a convnet from scratch: augmentation, the class loss and running statistics."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import stepsmith
from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.kinds.few_shot.augmentation import augmented
from tests.support.specs import few_shot, merged

import keras  # isort: skip

DIGITS = load_digits()
SPEC = few_shot(
    task={"image_size": 12, "train_image_size": 10, "crop": 0.1, "class_loss": 1, "train_ways": 6},
    model={"kind": "conv4", "filters": 16, "norm": "batch", "head": "cosine"}
    | {"global_pooling": True, "running_statistics": True},
    outer={"steps": 60, "validate_every": 60},
    evaluation={"baselines": ["adam"], "tuning_tasks": 1},
)
MEAN, VECTORS = "start/block1/running_mean", "scaffold/class_vectors"


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    trained, path = stepsmith.train(SPEC), tmp_path_factory.mktemp("phi") / "phi"
    trained.save(path)
    return stepsmith.load(path), trained.result


def changed(images, **fields):
    task = parse_spec(few_shot(task={"shift": 0, **fields})).task
    return np.asarray(augmented(images, task, np.random.default_rng(0)))


def test_a_crop_enlarges_a_part_of_each_image_and_adds_no_border():
    ramp = np.broadcast_to(np.linspace(0.5, 1, 8, dtype=np.float32)[:, None], (200, 8, 8, 1))
    cropped = changed(ramp, crop=0.5)
    kept = np.ptp(cropped, axis=(1, 2, 3)) / 0.5
    assert 0.4 < kept.min() < 0.55 < 0.95 < kept.max() <= 1
    assert cropped.min() >= 0.5


def test_colour_jitter_keeps_grey_grey_and_stays_in_range():
    colour = np.random.default_rng(1).random((50, 4, 4, 3), np.float32)
    jittered = changed(colour, colour_jitter=0.5)
    assert 0 <= jittered.min() < jittered.max() <= 1
    assert np.ptp(jittered.mean((1, 2, 3)) / colour.mean((1, 2, 3))) > 0.5
    assert np.ptp(changed(colour[..., :1].repeat(3, 3), colour_jitter=0.5), axis=3).max() < 1e-6


def test_running_statistics_are_the_mean_of_the_training_episodes_own():
    run = run_of(parse_spec(merged(SPEC, {"outer": {"optimizer": "sgd"}})))
    family, state, seen = run.study.family, run.trainer.initial_state(), []
    assert family.sample("train", 1).support.images.shape[1] == 10
    assert family.sample("test", 1).support.images.shape[1] == 12
    for index in (1, 2, 3):
        own = {name: x for name, x in state.phi.items() if "running" not in name}
        seen.append(family.sample("train", index).start(own)[1][2]["moments1"][0])
        before, (state, points, _) = state, run.trainer.step(state)
    np.testing.assert_allclose(state.phi[MEAN], np.mean(seen, 0), atol=1e-5)
    assert points.keys() == {"loss", "gradient_norm", "accuracy"}
    moved = np.abs(state.phi[VECTORS] - before.phi[VECTORS])
    assert moved.max(0).min() > 0


def test_the_file_holds_the_statistics_but_not_the_class_vectors_and_repeats_the_test(learned):
    phi, result = learned
    assert MEAN in phi.phi
    assert VECTORS not in phi.phi
    right = [
        np.equal(phi.adapt(support.images, support.labels).predict(queries.images), queries.labels)
        for support, queries in phi.test_episodes()
    ]
    assert np.mean(right) == pytest.approx(result.learned.mean)
    assert np.mean(right) > 0.45  # Chance is a third.


def test_the_exported_model_normalises_by_the_running_statistics(learned, tmp_path):
    phi, images = learned[0], DIGITS.images[12:20]
    classifier = phi.adapt(DIGITS.images[:12], DIGITS.target[:12])
    classifier.export(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    norms = [x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)]
    np.testing.assert_array_equal(norms[1].moving_mean, phi.phi[MEAN])
    np.testing.assert_allclose(
        model(classifier.preprocess(images)), classifier.predict_proba(images), atol=1e-4
    )


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"model": {"norm": "layer"}}, "model.running_statistics"),
        ({"model": {"global_pooling": False}}, "task.train_image_size"),
        ({"task": {"train_image_size": 13}}, "task.train_image_size"),
        ({"model": {"head": "class_means"}}, "task.class_loss"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(change, field):
    with pytest.raises(SpecError, match=field):
        parse_spec(merged(SPEC, change))
