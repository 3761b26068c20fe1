import subprocess
import sys

import numpy as np
import pytest

import stepsmith
from stepsmith.errors import InputError
from stepsmith.optimizers import Adafactor, Adam
from stepsmith.runtime import tf
from tests.support.specs import optimizer

import keras  # isort: skip

OPTIMIZERS = {
    "adam": lambda: Adam(0.01, beta_1=0.8, bias_correction=False, weight_decay=0.01),
    "adam on a schedule": lambda: Adam(keras.optimizers.schedules.CosineDecay(0.01, 20)),
    "adafactor": lambda: Adafactor(beta_1=0.5, min_dim_size_to_factor=4),
    "adafactor with a rate": lambda: Adafactor(0.05, clipping_threshold=None, beta_2=0.9),
}


def trajectory(optimizer, shape, gradients):
    variable = keras.Variable(np.random.default_rng(0).normal(size=shape).astype("float32"))
    for gradient in gradients:
        optimizer.apply_gradients([(gradient, variable)])
    return variable.numpy()


def noise(shape, steps=10):
    return list(tf.constant(np.random.default_rng(1).normal(size=(steps, *shape)), tf.float32))


def test_adam_follows_keras():
    """Keras adds ε before the bias correction, so the two coincide as ε goes to zero."""
    ours, theirs = Adam(0.01, epsilon=1e-12), keras.optimizers.Adam(0.01, epsilon=1e-12)
    expected = trajectory(theirs, (4, 3), noise((4, 3)))
    assert trajectory(ours, (4, 3), noise((4, 3))) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [(7,), (6, 5), (3, 3, 4, 5)])
@pytest.mark.parametrize("rate", [None, 0.1])
def test_adafactor_follows_keras(shape, rate):
    ours = Adafactor(rate, min_dim_size_to_factor=2)
    theirs = keras.optimizers.Adafactor(rate or 0.01, relative_step=rate is None)
    expected = trajectory(theirs, shape, noise(shape))
    assert trajectory(ours, shape, noise(shape)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_sparse_gradient_gives_the_dense_result(name):
    rows = [[0, 2, 2], [1, 1, 4], [5, 3, 3]]  # repeated rows, and rows that only decay
    sparse, dense = [], []
    for indices, values in zip(rows, noise((3, 4), steps=3), strict=True):
        sparse.append(tf.IndexedSlices(values, tf.constant(indices), tf.constant([6, 4])))
        summed = np.zeros((6, 4), "float32")
        np.add.at(summed, indices, values.numpy())
        dense.append(tf.constant(summed))
    expected = trajectory(OPTIMIZERS[name](), (6, 4), dense)
    assert trajectory(OPTIMIZERS[name](), (6, 4), sparse) == pytest.approx(expected, abs=1e-6)


def test_adafactor_keeps_512_floats_for_a_256_by_256_matrix():
    adafactor = Adafactor()
    adafactor.build([keras.Variable(np.zeros((256, 256), "float32"))])
    assert sum(np.prod(v.shape) for v in adafactor.variables if len(v.shape)) == 512


def test_a_bad_argument_is_named_with_its_value():
    with pytest.raises(InputError, match=r"beta_2 should be less than 1; received 1\.5"):
        Adam(beta_2=1.5)


TOKENS = np.random.default_rng(0).integers(0, 12, (32, 3))
TARGETS = TOKENS.sum(axis=1, keepdims=True) / 10


def embedding_model(optimizer):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Embedding(12, 4), keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((3,), dtype="int32"), *layers])
    model.compile(optimizer, "mse")
    return model


def fit(model):
    return model.fit(TOKENS, TARGETS, batch_size=8, epochs=2, shuffle=False, verbose=0).history[
        "loss"
    ]


def assert_continues_exactly_after_loading(model, path):
    first = fit(model)
    model.save(path)
    loaded = keras.models.load_model(path)
    assert type(loaded.optimizer) is type(model.optimizer)
    assert fit(loaded) == (later := fit(model))
    assert later[-1] < first[0]
    for ours, theirs in zip(model.get_weights(), loaded.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_continues_exactly_after_save_and_load(name, tmp_path):
    assert_continues_exactly_after_loading(
        embedding_model(OPTIMIZERS[name]()), tmp_path / "m.keras"
    )


@pytest.mark.parametrize("method", [{"hidden_size": 4}, {"kind": "adam", "schedule": "cosine"}])
def test_a_learned_optimizer_trains_a_model_and_survives_save_and_load(method, tmp_path):
    learned = stepsmith.train(optimizer(method=method))
    model = embedding_model(learned.keras_optimizer(total_steps=12))
    assert_continues_exactly_after_loading(model, tmp_path / "m.keras")


def test_a_saved_model_loads_in_a_fresh_process(tmp_path):
    layers = [keras.Input((4,)), stepsmith.layers.ConditionalLayerNorm(), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile(Adafactor(), "mse")
    model.fit(np.eye(4), np.ones(4), verbose=0)
    model.save(tmp_path / "m.keras")
    script = (
        "import keras, stepsmith;"
        "print(int(keras.models.load_model('m.keras').optimizer.iterations))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.strip() == "1", run.stderr
