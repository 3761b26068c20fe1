import numpy as np
import pytest

from stepsmith.errors import InputError
from stepsmith.layers import ConditionalLayerNorm

import keras  # isort: skip

RNG = np.random.default_rng(0)
X = RNG.normal(2, 3, (4, 5, 6)).astype("float32")
Z = RNG.normal(size=(4, 3)).astype("float32")


def randomise(layer):
    rng = np.random.default_rng(1)
    layer.set_weights([rng.normal(size=weight.shape) for weight in layer.weights])


@pytest.mark.parametrize("axis", [-1, 1, [1, 2]])
def test_it_starts_as_plain_layer_normalisation(axis):
    expected = keras.layers.LayerNormalization(axis, epsilon=1e-12)(X)
    np.testing.assert_allclose(ConditionalLayerNorm(axis=axis)(X), expected, atol=1e-5)
    np.testing.assert_allclose(ConditionalLayerNorm(axis=axis)([X, Z]), expected, atol=1e-5)


def test_without_centring_it_is_rms_normalisation():
    expected = X / np.sqrt((X**2).mean(-1, keepdims=True))
    np.testing.assert_allclose(ConditionalLayerNorm(center=False)(X), expected, atol=1e-5)


def test_without_scaling_it_only_centres():
    expected = X - X.mean(-1, keepdims=True)
    np.testing.assert_allclose(ConditionalLayerNorm(scale=False)(X), expected, atol=1e-5)


def test_the_projected_condition_sets_gamma_and_beta_across_the_middle_axes():
    layer = ConditionalLayerNorm(hidden_units=2, hidden_activation="tanh")
    layer([X, Z])
    randomise(layer)
    z = np.tanh(Z @ layer.projection.kernel.numpy())
    gamma = layer.gamma.numpy() + z @ layer.gamma_kernel.numpy()
    beta = layer.beta.numpy() + z @ layer.beta_kernel.numpy()
    normal = (X - X.mean(-1, keepdims=True)) / X.std(-1, keepdims=True)
    np.testing.assert_allclose(layer([X, Z]), normal * gamma[:, None] + beta[:, None], atol=1e-4)


def test_it_survives_save_and_load_with_sequences_of_any_length(tmp_path):
    x, z = keras.Input((None, 6)), keras.Input((3,))
    layer = ConditionalLayerNorm(epsilon=1e-3, hidden_units=2, hidden_activation="relu")
    model = keras.Model([x, z], layer([x, z]))
    randomise(layer)
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(
        keras.models.load_model(tmp_path / "m.keras")([X, Z]), model([X, Z])
    )


def test_half_precision_neither_overflows_nor_divides_by_zero():
    x = np.array([[0, 0], [-1000, 1000]], "float16")
    y = ConditionalLayerNorm(dtype="mixed_float16", hidden_units=2)([x, Z[:2]])
    assert y.dtype == "float16"
    np.testing.assert_array_equal(y, [[0, 0], [-1, 1]])


def test_it_passes_on_the_mask_of_x():
    tokens = keras.layers.Embedding(3, 6, mask_zero=True)(np.array([[1, 2, 0]]))
    y = ConditionalLayerNorm()([tokens, keras.ops.convert_to_tensor(Z[:1])])
    assert y._keras_mask.numpy().tolist() == [[True, True, False]]


@pytest.mark.parametrize(
    ("axis", "inputs", "cause"), [(0, X, "axis"), (3, X, "axis"), (-1, [X, X], "condition")]
)
def test_bad_shapes_are_named(axis, inputs, cause):
    with pytest.raises(InputError, match=cause):
        ConditionalLayerNorm(axis=axis)(inputs)
