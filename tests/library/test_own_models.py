"""A Keras model becomes data, is sized without Keras, and is built again as the same function."""

import random

import numpy as np
import pytest

from stepsmith.data.models.building import build_model
from stepsmith.data.models.conversion import converted
from stepsmith.data.models.layers import LAYERS
from stepsmith.data.models.nodes import leaves
from stepsmith.data.models.operations import OPERATIONS
from stepsmith.data.models.settings import ACTIVATIONS, FUNCTIONS, PARTS, Part
from stepsmith.data.models.stored import StoredModel
from stepsmith.errors import InputError
from stepsmith.resources.local import LocalResources
from tests.support.models import coordinate_network, keras, layers, ops, unbuilt


def count(weights):
    return sum(int(np.prod(each.shape)) for each in weights)


def rebuilt_alike(model, source=None):
    """The stored model, once it has been built again and has given the same outputs."""
    stored = StoredModel.from_bytes(converted(source or model).to_bytes())
    again, rng = build_model(stored.config, 0, weights=stored.weights), np.random.default_rng(0)
    inputs = {
        each.name: rng.uniform(0.1, 3, (3, *each.shape)).astype(each.dtype)
        for each in stored.facts.inputs
    }
    given = inputs if isinstance(model.input, dict) else list(inputs.values())
    given = given[0] if len(inputs) == 1 else given
    expected = model(given)
    np.testing.assert_allclose(again(given), expected, atol=1e-6)
    assert stored.facts.output_shape == expected.shape[1:]
    assert stored.facts.parameters == count(again.weights)
    assert stored.facts.trainable_parameters == count(model.trainable_weights)
    assert stored.facts.trainable_parameters == count(again.trainable_variables)
    return stored


def side_by_side(inputs, outputs):
    flat = [layers.Flatten()(each) for each in keras.tree.flatten(outputs)]
    return keras.Model(inputs, layers.Concatenate()(flat))


def names_used(stored, namespace):
    parts = leaves([call.layer.part for _, call in stored.graph.calls()], Part)
    return {part.name for part in parts if part.namespace == namespace}


def spatial_layers(rank):
    def of(name, *args, **kwargs):
        return getattr(layers, name.format(rank))(*args, **kwargs)

    found = [
        of("Conv{}D", 2, 2, strides=2, padding="same"),
        of("Conv{}DTranspose", 3, 3, strides=2),
        of("MaxPooling{}D", 2),
        of("AveragePooling{}D", 3, strides=2, padding="same"),
        of("GlobalMaxPooling{}D", keepdims=True),
        of("GlobalAveragePooling{}D"),
        of("ZeroPadding{}D", 2),
        of("Cropping{}D", 1),
        of("UpSampling{}D", 2),
        of("SpatialDropout{}D", 0.1),
    ]
    if rank < 3:
        found += [
            of("Conv{}D", 2, 2, dilation_rate=2, padding="causal" if rank == 1 else "valid"),
            of("Conv{}DTranspose", 1, 3, strides=2, padding="same", output_padding=1),
            of("DepthwiseConv{}D", 2, depth_multiplier=2),
            of("SeparableConv{}D", 3, 2, use_bias=False),
        ]
    return found


def test_every_allowed_layer_is_sized_and_built_as_keras_does_it():
    inputs = [keras.Input(shape) for shape in [(5, 2), (5, 4, 2), (5, 4, 3, 2)]]
    x, ids = inputs[0], keras.Input((5,), dtype="int32")
    wide, row = layers.Dense(4, activation=layers.LeakyReLU(0.1))(x), layers.Flatten()(x)
    plain = "ELU Identity LeakyReLU ReLU RMSNormalization Softmax UnitNormalization"
    noisy = "AlphaDropout Dropout GaussianDropout GaussianNoise"
    one_input = [
        *(getattr(layers, name)() for name in plain.split()),
        *(getattr(layers, name)(0.2) for name in noisy.split()),
        layers.Activation("gelu"),
        layers.ActivityRegularization(l2=0.1),
        layers.PReLU("ones", shared_axes=[1]),
        layers.BatchNormalization(scale=False, moving_mean_initializer="random_normal"),
        layers.GroupNormalization(2),
        layers.LayerNormalization(axis=[1, 2]),
        layers.Normalization(mean=[1, 2], variance=[3, 4]),
        layers.Rescaling([2, 3], 1),
        layers.Permute((2, 1)),
        layers.Reshape((-1, 5)),
        layers.SimpleRNN(3, unroll=True),
        layers.GRU(3, return_sequences=True, unroll=True),
        layers.LSTM(2, unroll=True),
        layers.Bidirectional(layers.LSTM(2, return_state=True, unroll=True)),
        layers.TimeDistributed(layers.Dense(3)),
    ]
    merges = "Add Average Maximum Minimum Multiply Subtract"
    outputs = [
        *(layer(x) for layer in one_input),
        *(layer(each) for rank, each in enumerate(inputs, 1) for layer in spatial_layers(rank)),
        *(getattr(layers, name)()([x, 2 * x]) for name in merges.split()),
        layers.Dot(1)([x, wide]),
        layers.GlobalAveragePooling1D()(layers.Masking()(x)),
        layers.RepeatVector(2)(row),
        layers.GlobalAveragePooling1D()(layers.Embedding(4, 3, mask_zero=True)(ids)),
        layers.MultiHeadAttention(2, 3, 4)(x, wide, return_attention_scores=True),
        layers.Attention(use_scale=True, score_mode="concat")([x, x]),
        layers.AdditiveAttention()([x, wide, x]),
    ]
    stored = rebuilt_alike(side_by_side([*inputs, ids], outputs))
    assert names_used(stored, "layers") == set(LAYERS)


def test_every_allowed_operation_is_sized_and_built_as_keras_does_it():
    x = keras.Input((2, 4))
    share, above, matrix = ops.sigmoid(x), x > 1, np.ones((4, 3), "float32")
    pairs = (
        "add arctan2 divide floor_divide maximum minimum mod multiply power subtract true_divide"
    )
    comparisons = "equal greater_equal less less_equal not_equal"
    truths = [
        *(getattr(ops, name)(x, 2) for name in comparisons.split()),
        *(ops.logical_and(above, above), ops.logical_or(above, above), ops.logical_not(above)),
        *(ops.all(above, axis=1), ops.any(above, axis=-1)),
    ]
    outputs = [
        *(getattr(ops, name)(share) for name in FUNCTIONS),
        *(getattr(ops, name)(x, share) for name in pairs.split()),
        *(getattr(ops, name)(x, axis=1) for name in ("logsumexp", "max", "mean", "min", "prod")),
        *(getattr(ops, name)(x, axis=(1, 2), keepdims=True) for name in ("std", "sum", "var")),
        *(ops.cast(each, "float32") for each in truths),
        *(ops.ones_like(x), ops.zeros_like(x), ops.normalize(x), ops.cumsum(x, axis=1)),
        *(ops.clip(x, 1, 2), ops.where(above, x, 0.0), -x, 1 - x**2, keras.activations.relu(x)),
        *(x[:, 0], x[..., None, 1:3], x @ matrix, ops.einsum("...i,ij->...j", x, matrix)),
        *(ops.concatenate([x, share], -1), ops.stack([x, share], 1), ops.split(x, [1], 2)),
        *(ops.split(x, 2, -1), ops.squeeze(ops.expand_dims(x, 1), 1), ops.flip(x, 1)),
        *(ops.reshape(x, (-1, 4, 2)), ops.swapaxes(x, 1, 2), ops.transpose(x, (0, 2, 1))),
        *(ops.tile(x, (1, 2, 1)), ops.repeat(x, 2, 1), ops.one_hot(ops.cast(x, "int32"), 3)),
    ]
    stored = rebuilt_alike(side_by_side(x, outputs))
    # Keras writes `abs` as `absolute`.
    assert names_used(stored, "ops") | {"abs"} == set(OPERATIONS)


def test_every_allowed_activation_initializer_regularizer_and_constraint_is_kept():
    x = keras.Input((2,))
    dense = [
        layers.Dense(2, **{f"kernel_{role}": getattr(getattr(keras, f"{role}s"), name)()})
        for role, names in PARTS.items()
        for name in names
    ]
    model = side_by_side(x, [each(x) for each in [*dense, *map(layers.Activation, ACTIVATIONS)]])
    again = build_model(rebuilt_alike(model).config, 0)
    for layer in dense:
        assert again.get_layer(layer.name).get_config() == layer.get_config()


@pytest.mark.parametrize("is_saved", [False, True])
def test_nested_shared_and_frozen_layers_and_named_inputs_work(is_saved, tmp_path):
    normalizer = layers.Normalization()
    normalizer.adapt(np.random.default_rng(0).normal(5, 3, (20, 3)))
    shared, entry = layers.Dense(3, name="shared"), keras.Input((3,))
    frozen = keras.Model(entry, layers.BatchNormalization()(layers.Dense(3)(entry)))
    frozen.trainable = False
    tower = keras.Sequential([shared, layers.Dense(3, name="dense")])
    head = keras.Model(entry, layers.Dense(2, "softmax", name="dense")(entry))
    inputs = [keras.Input((3,), name="weekly sales"), keras.Input((), dtype="int32", name="store")]
    inputs = {each.name: each for each in inputs}
    x = frozen(frozen(normalizer(inputs["weekly sales"]), training=False))
    # Keras cannot load a file in which two of its models share a layer.
    x = tower(tower(x)) if is_saved else shared(tower(x))
    model = keras.Model(inputs, head(x + layers.Embedding(4, 3)(inputs["store"])))
    model.compile("adam", loss=keras.losses.MeanSquaredError())
    if is_saved:
        model.save(tmp_path / "model.keras")
    stored = rebuilt_alike(model, tmp_path / "model.keras" if is_saved else None)
    described = [(each.name, each.shape, each.dtype) for each in stored.facts.inputs]
    assert described == [("store", (), "int32"), ("weekly sales", (3,), "float32")]
    assert stored.facts.output_activation == "softmax"
    assert "compile_config" not in str(stored.config)


def test_a_path_names_a_model_locally(tmp_path):
    (model := coordinate_network()).save(path := tmp_path / "model.keras")
    with LocalResources() as resources:
        facts = resources.model(str(path)).facts
        with pytest.raises(InputError, match="there is no model file"):
            resources.model(str(tmp_path / "other.keras"))
    assert facts.parameters == model.count_params()
    # The input, 4 tensors of 8, and twice the outputs of the 2 layers with an activation.
    assert facts.floats_per_example == 2 + 4 * 8 + 2 * (8 + 3)


def test_an_unbuilt_model_takes_the_shape_that_it_is_given():
    stored = converted(unbuilt())
    assert (stored.facts, stored.weights) == (None, None)
    assert stored.facts_for((7,)).parameters == 7 * 4 + 4 + 4 + 1
    assert build_model(stored.config, 0, (7,)).count_params() == 37
    with pytest.raises(InputError, match="does not say what shape"):
        build_model(stored.config, 0)


def test_open_sizes_are_filled_in_later():
    model = keras.Sequential([keras.Input((None, 2)), layers.Conv1D(3, 2)])
    stored = converted(model)
    assert stored.facts is None
    assert build_model(stored.config, 0, (5, 2), stored.weights).output_shape == (None, 4, 3)
    with pytest.raises(InputError, match=r"takes examples of shape \(None, 2\), not \(5,\)"):
        stored.facts_for((5,))


@pytest.mark.parametrize("weights", [True, False])
def test_an_adapted_normalization_keeps_its_statistics_in_an_unbuilt_model(weights):
    normalizer, rows = layers.Normalization(), np.array([[10.0, 0], [14, 2]], "float32")
    normalizer.adapt(rows)
    stored = converted(keras.Sequential([normalizer, layers.Identity()]), weights)
    np.testing.assert_allclose(build_model(stored.config, 0, (2,))(rows), [[-1, -1], [1, 1]])


def test_building_repeats_from_its_seed_and_leaves_the_global_generators_alone():
    model = keras.Sequential([keras.Input((2,)), layers.Dense(9), layers.Dropout(0.5)])
    stored = converted(model, weights=False)
    assert stored.weights is None
    before = random.getstate(), np.random.get_state()[1].tolist()
    first, same, other = (
        build_model(stored.config, seed)(np.ones((4, 2)), training=True) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same)
    assert not np.allclose(first, other)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_a_layer_may_have_the_name_that_keras_gives_an_operation():
    x = keras.Input((2,))
    ops.add(x, 1)  # uses up the name
    stored = converted(keras.Model(x, layers.Add(name="add")([x, x + 2])))
    keras.backend.clear_session(free_memory=False)  # as in a new process, names start again
    np.testing.assert_allclose(build_model(stored.config, 0)(np.ones((1, 2))), [[4, 4]])


def test_a_nested_model_that_is_called_for_inference_stays_so_in_training():
    x, noisy = keras.Input((50,)), keras.Sequential([layers.Dropout(0.5)])
    model = build_model(converted(keras.Model(x, noisy(x, training=False))).config, 0)
    assert np.all(model(np.ones((1, 50)), training=True) == 1)


def test_the_outputs_activation_shows_through_a_reshape():
    x = keras.Input((2,))
    model = keras.Model(x, ops.squeeze(layers.Dense(1, "sigmoid")(x), -1))
    assert converted(model).facts.output_activation == "sigmoid"
