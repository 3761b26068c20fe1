import json
import pickle
from functools import cache

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from PIL import Image
from sklearn.datasets import load_digits

import stepsmith
from stepsmith.core.runtime import tf
from stepsmith.errors import InputError, WeightsError
from stepsmith.formats import tensor_file
from stepsmith.jobs.parsing import parse_spec
from tests.support.runs import family_for
from tests.support.specs import few_shot, optimizer

import keras  # isort: skip

DIGITS = load_digits()
RECIPES = [
    ("mlp", "batch", "zero", "all"),
    ("mlp", "conditional_layer", "class_means", "last_block"),
    ("mlp", "none", "class_means", "head"),
    ("mlp", "layer", "cosine", "head"),
    ("conv4", "layer", "class_means", "head"),
    ("conv4", "batch", "class_means", "last_block"),
    ("conv4", "conditional_layer", "zero", "all"),
]


@cache
def trained(kind="mlp", norm="layer", head="zero", adapt="all"):
    model = {"kind": kind, "norm": norm, "head": head} | ({"filters": 8} if kind == "conv4" else {})
    method = {"batch_size": 4, "adapt": adapt}
    outer = {"steps": 100, "validate_every": 100, "learning_rate": 0.01}
    if (kind, head) == ("conv4", "zero"):
        # A digit is pooled to one pixel, so the head has one feature for each filter, and eight
        # are too few to learn from in two steps. With more, the steps have to be smaller.
        model["filters"], method["input_bias"], outer["learning_rate"] = 32, -2.5, 0.003
    return stepsmith.train(few_shot(model=model, method=method, outer=outer))


@pytest.mark.parametrize("recipe", RECIPES, ids="-".join)
def test_the_file_reproduces_the_reported_accuracy_one_query_at_a_time(recipe, tmp_path):
    trained(*recipe).save(tmp_path / "phi")
    learned, right = stepsmith.load(tmp_path / "phi"), []
    for support, queries in learned.test_episodes():
        classifier = learned.adapt(support.images, support.labels)
        alone = np.concatenate([classifier.predict_proba([image]) for image in queries.images])
        np.testing.assert_allclose(alone, classifier.predict_proba(queries.images), atol=1e-5)
        assert np.ptp(alone, axis=0).max() > 1e-3  # or equal answers would prove nothing
        right += list(alone.argmax(axis=1) == queries.labels)
    assert np.mean(right) == pytest.approx(trained(*recipe).result.learned.mean)
    assert np.mean(right) > 0.45  # chance is a third


@pytest.mark.parametrize("recipe", RECIPES, ids="-".join)
def test_an_exported_classifier_is_plain_keras_and_gives_the_same_probabilities(recipe, tmp_path):
    classifier = trained(*recipe).adapt(DIGITS.images[:12], DIGITS.target[:12])
    classifier.export(tmp_path / "model.keras")
    model, images = keras.models.load_model(tmp_path / "model.keras"), DIGITS.images[12:20]
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    np.testing.assert_allclose(
        model(classifier.preprocess(images)), classifier.predict_proba(images), atol=1e-4
    )


def test_adapt_takes_paths_images_and_arrays_with_any_labels_and_uneven_shots(tmp_path):
    names = {0: "zero", 1: "eins", 4: "四", 7: "seven"}
    known = np.flatnonzero(np.isin(DIGITS.target, list(names)))
    images, labels = list(DIGITS.images[known]), [names[digit] for digit in DIGITS.target[known]]
    from_arrays = trained().adapt(images[:7], labels[:7])
    images[0] = Image.fromarray(np.round(images[0] * (255 / 16)).astype(np.uint8))
    Image.fromarray(np.round(images[1] * (255 / 16)).astype(np.uint8)).save(tmp_path / "1.png")
    images[1] = tmp_path / "1.png"
    classifier = trained().adapt(images[:7], np.array(labels[:7]))
    assert classifier.classes == ["eins", "seven", "zero", "四"]
    np.testing.assert_array_equal(
        classifier.predict_proba(images), from_arrays.predict_proba(images)
    )
    assert np.mean(np.equal(classifier.predict(images[7:]), labels[7:])) > 0.7
    assert classifier.predict([]) == []


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (DIGITS.images[:3], [0, 1], "3 images but 2 labels"),
        (DIGITS.images[:2], "aa", "at least 2 classes"),
        (DIGITS.images[:3], [0, 1, np.nan], "a label is NaN"),
        ("cat.png", [0], "list of images"),
        (np.zeros((2, 8, 3)), [0, 1], "list of images"),
    ],
)
def test_adapt_names_what_is_wrong(images, labels, cause):
    with pytest.raises(InputError, match=cause):
        trained().adapt(images, labels)


def test_a_learned_head_takes_only_its_own_number_of_classes():
    assert trained(head="random").adapt(DIGITS.images[:3], "abc").classes == list("abc")
    with pytest.raises(InputError, match="exactly 3 classes, not 4"):
        trained(head="random").adapt(DIGITS.images[:4], "abcd")


@pytest.mark.parametrize(
    "method", [{}, {"kind": "coordinate_lstm"}, {"kind": "adafactor", "schedule": "cosine"}]
)
@pytest.mark.usefixtures("without_xla")
def test_the_keras_optimizer_reproduces_the_reported_loss(method):
    learned = stepsmith.train(optimizer(method=method))
    family, final = family_for(learned.spec), []
    for index in range(learned.result.tasks):
        task, keras_optimizer = family.sample("test", index), learned.keras_optimizer(total_steps=6)
        variables = [keras.Variable(value) for value in task.initial_params]
        for step in range(6):
            with tf.GradientTape() as tape:
                loss = task.loss([variable.value for variable in variables], step)
            keras_optimizer.apply(tape.gradient(loss, variables), variables)
        final.append(task.final_loss([variable.value for variable in variables], "training_loss"))
    assert np.log10(final).mean() == pytest.approx(learned.result.learned.mean, abs=1e-3)
    assert learned.result.learned.diverged == 0
    with pytest.raises(InputError, match="use keras_optimizer"):
        learned.adapt(DIGITS.images[:2], [0, 1])


def test_a_few_shot_phi_is_no_keras_optimizer():
    with pytest.raises(InputError, match="use adapt"):
        trained().keras_optimizer(total_steps=10)


def test_the_file_is_plain_safetensors_that_describes_itself(tmp_path):
    trained().save(tmp_path / "phi")
    with safetensors.safe_open(tmp_path / "phi", "numpy") as file:
        described = json.loads(file.metadata()["stepsmith"])
        assert set(file.keys()) == set(trained().phi)
    assert parse_spec(described["spec"]) == trained().spec
    assert (described["format_version"], described["step"]) == (2, 100)
    assert described["header"]["preprocessing"]["height"] == 8
    assert described["dataset_digest"] == trained().result.protocol.split_digest
    assert described["versions"]["tensorflow"] == tf.__version__


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "not a stepsmith weights file"),
        (lambda content: pickle.dumps({}), "not a stepsmith weights file"),
        (lambda content: safetensors.numpy.save({"w": np.ones(2)}), "not a stepsmith weights file"),
        (
            lambda content: tensor_file.encode("checkpoint", {}, {}),
            "checkpoint file, not a weights",
        ),
        (lambda content: content[:-5], "cut short"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'version\\": 2', b'version\\": 9'), "upgrade stepsmith"),
    ],
)
def test_a_damaged_or_foreign_file_gets_a_clear_error(damage, cause, tmp_path):
    trained().save(path := tmp_path / "phi")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(WeightsError, match=f"phi .*{cause}"):
        stepsmith.load(path)
