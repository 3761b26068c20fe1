"""Few-shot jobs on the real backbone, which sees made-up photographs at 28 pixels."""

import json
from functools import partial
from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import stepsmith
from stepsmith.adaptation.networks import adapter, network_for
from stepsmith.backbones.dinov2 import extractor
from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.jobs.sweep import parse_sweep
from stepsmith.kinds.few_shot.backbone import baselines, probes
from stepsmith.kinds.few_shot.backbone.start import fitted_start
from stepsmith.kinds.few_shot.loading import screened_datasets
from stepsmith.resources.local import LocalResources
from stepsmith.spec.models import BackboneSpec
from stepsmith_cli import local_commands
from tests.support.images import class_files, encoded, names, photograph, photograph_files, written
from tests.support.specs import merged

import keras  # isort: skip

SMALL = {
    "task": {"kind": "few_shot", "image_size": 28, "ways": 3, "shots": 2, "queries": 4},
    "model": {"kind": "backbone", "rank": 16},
    "method": {"inner_steps": 1},
    "outer": {"steps": 20, "validation_tasks": 20, "validate_every": 10},
    "evaluation": {
        "tasks": 12,
        "tuning_tasks": 2,
        "baselines": ["nearest_mean", "logistic", "untrained", "no_inner_steps", "adam"],
    },
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photos"), photograph_files(names(18)))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One for all tests, so that they share the features."""
    return str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def in_that_home(home, monkeypatch):
    monkeypatch.setenv("STEPSMITH_HOME", home)


@pytest.fixture(scope="module")
def trained(real_backbone, photos, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEPSMITH_HOME", home)
        return stepsmith.train(merged(SMALL, {"task": {"dataset": str(photos)}}))


@pytest.fixture(scope="module")
def resources():
    with LocalResources() as resources:
        yield resources


@pytest.mark.usefixtures("real_backbone")
def test_a_helper_computes_features_and_then_finds_the_leaders_start(resources, tmp_path):
    dataset = written(tmp_path, photograph_files([f"other {name}" for name in names(15)]))
    spec = parse_spec(merged(SMALL, {"task": {"dataset": str(dataset)}, "workers": 2}), resources)
    leader, helper = (run_of(spec, resources=resources) for _ in range(2))
    asked = set()

    def in_the_helper(name, phi, **item):
        asked.add(name)
        return helper.do(name, phi, item)

    own_work = leader.executor.work
    leader.executor.work = {name: partial(in_the_helper, name) for name in own_work}
    helped = leader.weights(leader.train())
    assert asked == {"features", "estimate", "adapt"}
    leader.executor.work = own_work
    assert leader.weights(leader.train()).to_bytes() == helped.to_bytes()


def parsed(resources, dataset, **changes):
    spec = merged({"task": {"kind": "few_shot", "dataset": str(dataset)}}, changes)
    return parse_spec(spec, resources)


def test_photographs_get_the_backbone_and_its_baselines(photos, resources):
    spec = parsed(resources, photos)
    assert (spec.model.kind, spec.model.name) == ("backbone", "dinov2-small")
    assert (spec.task.image_size, spec.task.max_images) == (224, 6000)
    assert {"nearest_mean", "logistic", "adam_finetune", "no_inner_steps"} < set(spec.baselines)
    assert parse_spec(spec.model_dump(mode="json"), resources) == spec


def test_small_or_grey_images_keep_the_convnet(tmp_path, resources):
    grey = {
        f"{label}/{n}.png": encoded(photograph(label, n)[..., 0])
        for label in "ab"
        for n in range(8)
    }
    for name, files in {"grey": grey, "small": photograph_files("ab", side=32)}.items():
        assert parsed(resources, written(tmp_path / name, files)).model.kind == "conv4"


@pytest.mark.parametrize(
    "changes",
    [
        {"task": {"flip": True, "distortion": 0.1}},
        {"task": {"image_size": 64}},
        {"task": {"rotations": True}},
        {"model": {"norm": "batch"}},
        {"method": {"kind": "maml"}},
        {"method": {"adapt": "all"}},
    ],
    ids=json.dumps,
)
def test_a_setting_that_only_the_convnet_has_chooses_it(photos, resources, changes):
    assert parsed(resources, photos, **changes).model.kind == "conv4"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"name": "someone/else"}}, "model.*name.*dinov2-small"),
        ({"model": {"path": "/etc"}}, "path"),
        ({"task": {"image_size": 100}}, "task.image_size.*multiple of 14"),
        ({"task": {"flip": True}}, "task.flip.*conv4"),
        ({"task": {"mirrors": True}}, "task.mirrors.*conv4"),
        ({"method": {"adapt": "all"}}, "method.adapt.*head"),
        ({"model": {"kind": "conv4"}, "evaluation": {"baselines": ["logistic"]}}, "kind backbone"),
    ],
    ids=str,
)
def test_what_a_backbone_cannot_do_is_refused_by_name(photos, resources, changes, message):
    with pytest.raises(SpecError, match=message):
        parsed(resources, photos, **merged({"model": {"kind": "backbone"}}, changes))


def test_only_few_shot_tasks_take_a_backbone():
    with pytest.raises(SpecError, match="cannot use a backbone model; that needs few_shot"):
        parse_spec({"task": {"kind": "sinusoid"}, "model": {"kind": "backbone"}})


def test_the_file_reproduces_the_reported_accuracy(trained, photos, tmp_path):
    trained.save(tmp_path / "phi")
    learned, right = stepsmith.load(tmp_path / "phi"), []
    for support, queries in learned.test_episodes(photos):
        right += list(learned.adapt(*support).predict(queries.images) == queries.labels)
    assert np.mean(right) == pytest.approx(trained.result.learned.mean)
    assert 0.6 < np.mean(right) < 1  # Chance is a third, and a perfect score would prove little.
    assert (tmp_path / "phi").stat().st_size < 250_000


def test_the_probes_are_tuned_and_see_the_same_episodes(trained, photos):
    found = {each.name: each for each in trained.result.baselines}
    settings = found["nearest_mean"].settings
    assert found["logistic"].settings.keys() == {"features", "centred", "c"}
    features, right = extractor("dinov2-small", 28), []
    with LocalResources() as resources:
        (dataset,) = screened_datasets(parsed(resources, photos, **SMALL), resources, None)
        keys = np.concatenate([each.keys for each in dataset.parts["train"]])
        pixels = resources.pictures(str(photos), "standard", keys, trained.preprocessing)
    centre = features(pixels).mean(0) if settings["centred"] else None
    for support, queries in trained.test_episodes(photos):
        a, b = (
            probes.viewed(features(x.images), settings["features"], centre)
            for x in (support, queries)
        )
        means = np.stack([a[support.labels == label].mean(0) for label in range(3)])
        cosines = b @ means.T / np.linalg.norm(means, axis=1)
        right += list(cosines.argmax(1) == queries.labels)
    assert np.mean(right) == pytest.approx(found["nearest_mean"].mean)


def test_the_exported_model_is_plain_keras_and_gives_the_same_probabilities(trained, tmp_path):
    images = [photograph(label, number) for number in range(3) for label in "xyz"]
    classifier = trained.adapt(images[:4], [*"xyzx"])
    classifier.export(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    expected = classifier.predict_proba(images[4:])
    np.testing.assert_allclose(model(classifier.preprocess(images[4:])), expected, atol=3e-3)
    assert np.ptp(expected, axis=0).min() > 0.05


def test_predict_says_none_of_these_only_when_asked(trained, tmp_path, capsys):
    trained.save(phi := tmp_path / "phi")
    support = written(tmp_path / "few", photograph_files("xy", 3))
    stripes = np.tile(np.array([0, 255], np.uint8).repeat(4), (64, 8))
    written(tmp_path, {"new/a.png": encoded(photograph("x", 1)), "new/b.png": encoded(stripes)})

    def labels(**options):
        local_commands.predict(phi, support, [tmp_path / "new"], as_json=True, **options)
        return [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]

    assert labels(none_of_these=True) == ["x", None]
    assert None not in labels()


def test_validation_keeps_a_start_that_training_harms(trained, photos):
    harmful = {
        "task": {"dataset": str(photos)},
        "outer": {"steps": 2, "learning_rate": 1.0},
        "evaluation": {"baselines": ["untrained"]},
    }
    result = stepsmith.train(merged(SMALL, harmful)).result
    assert result.protocol.gained_nothing
    assert result.learned.mean == result.baselines[0].mean


def test_evaluating_again_gives_the_same_figures(trained, photos):
    again = trained.evaluate(
        photos, evaluation={"tasks": 12, "baselines": []}, ways=3, shots=2, queries=4
    )
    assert again.learned.mean == trained.result.learned.mean
    assert again.calibration == trained.result.calibration


def test_a_large_dataset_is_sampled_alike_for_every_seed(tmp_path, resources):
    folder = written(tmp_path, class_files(names(25), 30))

    def sample(seed, most):
        spec = parsed(resources, folder, seed=seed, task={"max_images": most, "train_ways": 5})
        (dataset,) = screened_datasets(spec, resources, None)
        sizes = {part: [len(x.keys) for x in each] for part, each in dataset.parts.items()}
        keys = {key for each in dataset.parts.values() for x in each for key in x.keys}
        return sizes, keys, dataset.caveats

    sizes, keys, caveats = sample(0, 400)
    assert sizes == {"train": [20] * 10, "validation": [20] * 5, "test": [20] * 5}
    assert caveats == (
        "The job used a sample of 400 of the 750 images, to save time. "
        "Raise task.max_images to use more.",
    )
    assert sample(1, 400)[1] == keys
    assert sample(0, 750)[2] == ()


def test_a_sample_of_small_classes_uses_all_its_room(tmp_path, resources):
    folder = written(tmp_path, class_files([f"class {n}" for n in range(60)], 5))
    spec = parsed(resources, folder, task={"max_images": 200, "train_ways": 5})
    (dataset,) = screened_datasets(spec, resources, None)
    sizes = {part: sum(len(x.keys) for x in each) for part, each in dataset.parts.items()}
    assert sizes == {"train": 100, "validation": 50, "test": 50}


def test_a_sweep_does_not_change_the_model_unless_it_is_asked_to(photos, resources):
    def models(values):
        sweep = {"spec": {"task": {"kind": "few_shot", "dataset": str(photos)}}, "values": values}
        return [spec.model.kind for _, spec in parse_sweep(sweep, resources)[1]]

    assert models({"seed": [0, 1]}) == ["backbone", "backbone"]
    assert models({"task.flip": [False, True]}) == ["conv4", "conv4"]
    assert models({"model.kind": ["backbone", "conv4"]}) == ["backbone", "conv4"]


def test_evaluating_again_tunes_the_probes_as_the_job_did(trained, photos):
    spec = trained.spec
    sizes = {"tasks": 12, "tuning_tasks": spec.outer.validation_tasks, "baselines": ["logistic"]}
    with mock.patch.object(baselines, "viewed", wraps=baselines.viewed) as viewed:
        trained.evaluate(photos, evaluation=sizes)
    assert {call.args[2] is None for call in viewed.call_args_list} == {True, False}


@pytest.mark.parametrize("c", [0.1, 100.0])
def test_logistic_regression_is_that_of_scikit_learn(c):
    rng = np.random.default_rng(0)
    support, queries = (probes.unit(rng.normal(size=x)) for x in ((4, 3, 5, 40), (4, 6, 40)))
    logits = probes.logistic(support, queries, c)
    for known, asked, ours in zip(support, queries, logits, strict=True):
        model = LogisticRegression(C=c, tol=1e-8, max_iter=1000)
        model.fit(known.reshape(15, -1), np.arange(3).repeat(5))
        ours = np.exp(ours) / np.exp(ours).sum(1, keepdims=True)
        np.testing.assert_allclose(ours, model.predict_proba(asked), atol=2e-3)


def test_the_fitted_start_takes_out_what_varies_within_new_classes_too():
    rng, shape = np.random.default_rng(0), (6, 384)
    lighting = rng.normal(size=(3, *shape))

    def a_class():
        own = rng.normal(size=shape) + rng.normal(size=(10, *shape))
        return (own + np.tensordot(3 * rng.normal(size=(10, 3)), lighting, 1)).astype(np.float32)

    network = network_for(BackboneSpec(kind="backbone", rank=8), (28, 28, 3), 5)
    plain, new = network.random_start(rng), np.stack([a_class() for _ in range(5)])

    def accuracy(start):
        x = probes.unit(np.asarray(network.through_frozen(start, new, {}))).reshape(5, 10, -1)
        answers = probes.nearest_mean(x[None, :, :1], x[:, 1:], 1.0).argmax(-1)
        return np.mean(answers == np.arange(5)[:, None])

    classes = [a_class() for _ in range(8)]
    fitted = fitted_start(plain, classes, lambda start: start[adapter.SHARES].sum())
    assert accuracy(plain) < 0.6
    assert accuracy(fitted) == 1
    assert fitted_start(plain, classes, lambda start: -start[adapter.SHARES].sum()) is plain
