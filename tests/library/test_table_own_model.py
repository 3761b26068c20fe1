"""A table job for the user's own Keras model."""

import numpy as np
import pytest

import stepsmith
from stepsmith.errors import SpecError
from stepsmith.kinds.table.survey import Survey
from tests.support.models import coordinate_network, keras, layers, unbuilt
from tests.support.tables import (
    assert_export_agrees,
    parsed,
    scored_by_the_predictor,
    shops,
    table,
)

SHOPS = shops()
NUMBERS = {"features": ["price", "day"]}
THREE_CLASSES = SHOPS.assign(sales=np.digitize(SHOPS.sales, [95, 110]))


def with_model(model, dataset=SHOPS, **changes):
    return table(dataset, **changes) | {"model": model}


def named_inputs():
    """Its scaling and its frozen layer must come through unchanged."""
    price, colour = keras.Input((1,), name="price"), keras.Input((3,), name="colour")
    scaling = layers.Normalization()
    scaling.adapt(SHOPS[["price"]].to_numpy())
    x = layers.Concatenate()([colour, scaling(price)])
    x = layers.BatchNormalization()(layers.Dense(4, "tanh", trainable=False, name="frozen")(x))
    return keras.Model([colour, price], layers.Dense(1)(layers.Dropout(0.5)(x)))


def embedding():
    size, price = keras.Input((1,), dtype="int32", name="size"), keras.Input((1,), name="price")
    x = layers.Concatenate()([layers.Flatten()(layers.Embedding(5, 2)(size)), price])
    return keras.Model([size, price], layers.Dense(1, "sigmoid")(x))


def softmax():
    return keras.Sequential([layers.Dense(4, "gelu"), layers.Dense(3, "softmax")])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The model's file is gone by the time that φ is used."""
    folder = tmp_path_factory.mktemp("private")
    (model := named_inputs()).save(path := folder / "own.keras")
    spec = with_model({"kind": "keras", "id": str(path)}, outer={"learning_rate": 1e-9})
    result = stepsmith.train(spec, out=folder / "phi").result
    path.unlink()
    return model, spec | {"model": model}, result, folder / "phi"


@pytest.mark.slow
def test_phi_starts_at_the_models_weights_and_works_without_its_file(job, tmp_path):
    model, spec, result, path = job
    learned = stepsmith.load(path)
    assert b"private" not in path.read_bytes()
    for number, variable in enumerate(model.trainable_variables):
        np.testing.assert_allclose(learned.phi[f"start/tensor{number}"], variable, atol=1e-6)
    assert [result.learned.mean] == pytest.approx(scored_by_the_predictor(learned, spec), rel=1e-4)
    assert any("BatchNormalization and Dropout" in each for each in result.caveats)

    predictor = learned.adapt(SHOPS[:3])
    assert_export_agrees(predictor, SHOPS[3:9], tmp_path)
    (inner,) = (each for each in predictor.keras_model().layers if isinstance(each, keras.Model))
    (frozen,) = (each for each in inner.layers if each.weights and not each.trainable)
    np.testing.assert_equal(frozen.get_weights(), model.get_layer("frozen").get_weights())


@pytest.mark.slow
def test_a_later_job_needs_no_model_and_refuses_another(job):
    _, spec, result, path = job
    again = stepsmith.load(path).evaluate(SHOPS, queries=4, evaluation=spec["evaluation"])
    assert again.learned.mean == pytest.approx(result.learned.mean)
    with parsed(later := spec | {"init_from": str(path)}):
        pass
    other = later | {"model": named_inputs()}
    with pytest.raises(SpecError, match="differs from the model of init_from"), parsed(other):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "frame"),
    [
        (softmax, THREE_CLASSES),
        (embedding, SHOPS.assign(size=SHOPS.index % 5, sales=SHOPS.sales > 105)),
    ],
    ids=["unbuilt softmax", "embedding and sigmoid"],
)
def test_a_classifier_predicts_as_it_was_scored(make, frame, tmp_path):
    frame = frame.astype({"sales": int})
    trained = stepsmith.train(spec := with_model(make(), frame))
    found = trained.result.learned
    scores = found.mean, found.other_scores["loss"].mean
    assert scores == pytest.approx(scored_by_the_predictor(trained, spec), rel=1e-4)
    assert_export_agrees(trained.adapt(frame[:3]), frame[3:9], tmp_path)


@pytest.mark.slow
def test_a_coordinate_network_is_judged_on_the_picture_that_it_was_given(tmp_path):
    rng, grid = np.random.default_rng(0), np.mgrid[:3, :3].reshape(2, 9).T / 2
    pixels = {"xy": np.tile(grid, (10, 1)), "rgb": rng.random((90, 3))}
    task = {"target": "rgb", "group": "picture", "judged_on": "support", "shots": 9}
    dataset = pixels | {"picture": np.arange(10).repeat(9)}
    trained = stepsmith.train(with_model(coordinate_network(), dataset, task=task))

    def picture(number):
        return {name: cells[9 * number : 9 * number + 9] for name, cells in pixels.items()}

    with parsed(with_model(coordinate_network(), dataset, task=task)) as (spec, resources):
        tested = Survey(spec.task, resources).split(None).groups["test"]
    errors = [trained.adapt(x).predict(x) - x["rgb"] for x in map(picture, tested)]
    assert trained.result.learned.mean == pytest.approx(np.mean(np.square(errors)), rel=1e-3)
    assert_export_agrees(trained.adapt(picture(0)), picture(0), tmp_path)


def frozen():
    return keras.Sequential([keras.Input((2,)), layers.Dense(1, trainable=False)])


@pytest.mark.parametrize(
    ("make", "changes", "cause"),
    [
        (coordinate_network, {}, r"input 'xy' takes 2 numbers, and would get 5.*'colour' 3"),
        (coordinate_network, {"task": NUMBERS}, r"output of shape \(3,\), but 'sales' needs \(1,"),
        (unbuilt, {"task": {"target": "colour"}}, r"needs \(3,\) for its 3 classes"),
        (named_inputs, {"task": NUMBERS}, "input 'colour' is named after none of the features"),
        (frozen, {"task": NUMBERS}, "has no trainable weights"),
        (unbuilt, {"method": {"adapt": "head"}}, "freeze layers in the model itself"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(make, changes, cause):
    with pytest.raises(SpecError, match=cause), parsed(with_model(make(), **changes)):
        pass
