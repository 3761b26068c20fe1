import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits

import stepsmith
from stepsmith.core.runtime import tf
from stepsmith.errors import InputError
from stepsmith.optimizers import Adafactor, Adam
from tests.support.specs import optimizer

import keras  # isort: skip

OPTIMIZERS = {
    "adam": lambda: Adam(0.01, beta_1=0.8, bias_correction=False, weight_decay=0.01),
    "adam on a schedule": lambda: Adam(keras.optimizers.schedules.CosineDecay(0.01, 20)),
    "adafactor": lambda: Adafactor(beta_1=0.5, min_dim_size_to_factor=4),
    "adafactor with a rate": lambda: Adafactor(0.05, clipping_threshold=None, beta_2=0.9),
    "pretrained": lambda: stepsmith.pretrained().keras_optimizer(12, weight_decay=0.01),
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


def test_large_tables_of_which_a_batch_uses_few_rows_do_not_blow_up():
    rng, rows = np.random.default_rng(0), 10_000
    ids, truth = (rows * rng.random((2, 38_400)) ** 4).astype("int32"), rng.normal(size=(rows, 8))
    ratings = (truth[ids[0]] * truth[ids[1]]).sum(1, keepdims=True) / 8**0.5
    keras.utils.set_random_seed(0)
    pair = [keras.Input((), dtype="int32") for _ in range(2)]
    vectors = [keras.layers.Embedding(rows, 12)(each) for each in pair]
    model = keras.Model(pair, keras.layers.Dot(1)(vectors))
    model.compile(stepsmith.pretrained().keras_optimizer(total_steps=600), "mse")
    model.fit(list(ids), ratings, batch_size=64, verbose=0)
    assert model.evaluate(list(ids), ratings, batch_size=4096, verbose=0) < np.mean(ratings**2)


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


@pytest.mark.parametrize(
    "method", [{"kind": "coordinate_lstm"}, {"kind": "adam", "schedule": "cosine"}]
)
@pytest.mark.usefixtures("without_xla")
def test_a_learned_optimizer_trains_a_model_and_survives_save_and_load(method, tmp_path):
    outer = {"validate_every": 10, "validation_tasks": 8}  # Enough to show a gain on the start.
    learned = stepsmith.train(optimizer(method=method, outer=outer, evaluation={"tasks": 2}))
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


def learned(steps, **options):
    return stepsmith.pretrained().keras_optimizer(total_steps=steps, **options)


def classifier(optimizer, policy="float32", **options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(32, "relu", dtype=policy), keras.layers.Dense(10, dtype=policy)]
    model = keras.Sequential([keras.Input((64,)), *layers])
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(True), **options)
    return model


def losses_on_digits(model, epochs):
    digits = load_digits()
    x, y = digits.data[:640] / 16, digits.target[:640]
    return model.fit(x, y, 64, epochs, verbose=0).history["loss"]


@pytest.mark.parametrize(
    "policy", ["float32", "float64", "mixed_float16", "mixed_bfloat16", "bfloat16"]
)
def test_the_pretrained_optimizer_trains_in_any_precision(policy):
    optimizer = learned(100)
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    assert losses_on_digits(classifier(optimizer, policy), epochs=10)[-1] < 0.1


def test_the_pretrained_optimizer_compiles_with_xla():
    assert losses_on_digits(classifier(learned(100), jit_compile=True), epochs=10)[-1] < 0.1


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_no_variable_is_an_int32_which_tensorflow_would_keep_off_a_gpu(name):
    optimizer = OPTIMIZERS[name]()
    optimizer.build([keras.Variable(np.zeros((6, 4), "float32"))])
    assert {variable.dtype for variable in optimizer.variables} == {"float32", "int64"}


def test_past_total_steps_it_goes_on_gently_and_a_longer_plan_takes_effect():
    model = classifier(learned(20))
    assert all(np.diff(losses_on_digits(model, epochs=10)) < 0)  # to five times the plan

    def an_epochs_move():
        before = model.get_weights()[0]
        losses_on_digits(model, epochs=1)
        return np.linalg.norm(model.get_weights()[0] - before)

    gentle = an_epochs_move()
    model.optimizer.total_steps = 500
    assert an_epochs_move() > 1.5 * gentle


def test_frozen_layers_stay_and_get_no_state():
    model = classifier(learned(50))
    model.layers[0].trainable, frozen = False, model.layers[0].get_weights()[0]
    losses = losses_on_digits(model, epochs=5)
    assert losses[-1] < 0.9 * losses[0]
    np.testing.assert_array_equal(model.layers[0].get_weights()[0], frozen)
    assert (64, 32) not in [variable.shape for variable in model.optimizer.variables]


@pytest.mark.parametrize(
    "shape", [(), (1,), (5,), (5, 1), (3, 40), (64, 64), (2, 3, 4), (2, 2, 3, 1, 4)]
)
def test_a_tensor_of_any_rank_finds_its_minimum_beside_one_whose_gradient_is_zero(shape):
    wanted = np.random.default_rng(0).normal(0, 0.2, shape).astype("float32")
    theta, idle = (
        keras.Variable(np.zeros(shape, "float32")),
        keras.Variable(np.zeros((3, 3), "float32")),
    )
    optimizer = learned(200)
    step = tf.function(lambda: optimizer.apply([theta - wanted, tf.zeros((3, 3))], [theta, idle]))
    for _ in range(200):
        step()
    np.testing.assert_allclose(theta.numpy(), wanted, atol=0.02)
    assert not idle.numpy().any()


def test_weight_decay_follows_the_step_as_in_adamw_and_spares_what_is_excluded():
    def after_a_step(optimizer, name="kernel"):
        variable = keras.Variable(np.ones((6, 4), "float32"), name=name)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        optimizer.apply(noise((6, 4), steps=1), [variable])
        return variable.numpy()

    plain = after_a_step(learned(1))
    rate = 5 * np.sqrt(np.mean((plain - 1) ** 2))
    decay = plain - after_a_step(learned(1, weight_decay=0.1))
    assert decay == pytest.approx(0.1 * rate, rel=0.15)  # The rate is the planned step's.
    assert 0.1 * rate > 1e-4
    np.testing.assert_array_equal(after_a_step(learned(1, weight_decay=0.1), "bias"), plain)


def test_total_steps_counts_batches_when_gradients_are_accumulated():
    twice_each = [g for g in noise((6, 4)) for _ in range(2)]
    accumulated = trajectory(learned(20, gradient_accumulation_steps=2), (6, 4), twice_each)
    assert accumulated == pytest.approx(trajectory(learned(10), (6, 4), noise((6, 4))), abs=1e-5)


def test_under_a_global_mixed_policy_training_continues_exactly_after_loading(tmp_path):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        assert_continues_exactly_after_loading(embedding_model(learned(16)), tmp_path / "m.keras")
    finally:
        keras.config.set_dtype_policy("float32")


def test_the_scale_of_the_loss_does_not_matter():
    small, large = (
        trajectory(learned(10), (6, 4), [scale * g for g in noise((6, 4))]) for scale in (1e-3, 1e6)
    )
    assert small == pytest.approx(large, abs=1e-3)


def test_its_state_is_adams_and_16_directions_for_each_side():
    optimizer = learned(10)
    optimizer.build([keras.Variable(np.zeros((300, 400), "float32"))])
    floats = sum(np.prod(v.shape) for v in optimizer.variables)
    assert 0 < floats - 2 * 300 * 400 - 16 * (300 + 400) < 70


@pytest.mark.parametrize("steps", [0, 2.5, "10"])
def test_total_steps_must_be_a_count(steps):
    with pytest.raises(InputError, match="total_steps"):
        learned(steps)


def test_replicas_take_the_same_steps_as_one_device():
    script = """
import numpy as np, stepsmith, tensorflow as tf, keras
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
x = np.random.default_rng(0).normal(size=(32, 6)).astype("float32")
ends = []
for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])):
    with strategy.scope():
        model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(4)])
        model.set_weights([x[:6, :4], x[7, :4]])
        model.compile(stepsmith.pretrained().keras_optimizer(8), "mse")
    model.fit(x, x[:, 2:], batch_size=8, epochs=2, shuffle=False, verbose=0)
    ends += map(np.array, strategy.experimental_local_results(model.weights[0].value))
print(len(ends), np.ptp(ends, axis=0).max() < 1e-4 < abs(ends[0] - x[:6, :4]).max())
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.split() == ["3", "True"], run.stderr
