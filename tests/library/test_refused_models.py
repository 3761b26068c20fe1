"""What a model may not hold is refused by name, before anything is imported or allocated."""

import copy
import json
import pickle
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import stepsmith
from stepsmith.data.models.building import build_model
from stepsmith.data.models.conversion import converted
from stepsmith.data.models.stored import StoredModel
from stepsmith.errors import InputError, SpecError, TooLargeError
from tests.support.model_configs import (
    SMALL,
    called,
    dense,
    described,
    entry,
    functional,
    model_file,
    operation,
    sequential,
    small_weights,
    tensor,
)
from tests.support.models import coordinate_network, keras, layers, unbuilt
from tests.support.specs import few_shot

X = called(entry(2))
LAMBDA = {"class_name": "__lambda__", "config": {"value": ["", None, None]}}


def alone(layer, *shape):
    return sequential(entry(*shape or [2]), layer)


def function(module, name):
    return {"module": module, "class_name": "function", "config": name, "registered_name": name}


def nested(depth):
    return sequential(nested(depth - 1)) if depth else dense()


REFUSED = [
    (alone(described("Lambda", name="f", function=LAMBDA)), "layer 'f': the layer 'Lambda'"),
    (alone(described("TFSMLayer", name="f", filepath="saved")), "layer 'f'.*'TFSMLayer'"),
    (alone(described("TorchModuleWrapper", name="f")), "'TorchModuleWrapper'"),
    (alone(described("StringLookup", name="f", vocabulary="words.txt")), "'StringLookup'"),
    (alone(described("Dense", "this", name="f", units=1)), "'Dense' of the module 'this'"),
    (alone(described("Dense", None, name="f", units=1)), "'Dense' of the module None"),
    (alone(dense() | {"registered_name": "mine>Dense"}), "custom object 'mine>Dense'"),
    (alone(dense(vocabulary="words.txt")), "layer 'hidden': vocabulary: this setting is not"),
    (alone(dense(activation=LAMBDA)), "layer 'hidden': activation: a Python lambda"),
    (alone(dense(activation="mine>act")), "the activation 'mine>act'"),
    (alone(dense(activation=function("keras.utils", "get_file"))), "'get_file' of the module"),
    (alone(dense(activation=function("builtins", "relu"))), "'relu' of the module 'builtins'"),
    (alone(dense(activation=described("Lambda", function=LAMBDA))), "activation 'Lambda'"),
    (alone(dense(kernel_initializer=described("Mine", "this"))), "kernel_initializer: 'Mine'"),
    (alone(dense(bias_regularizer=function("keras.ops", "sum"))), "bias_regularizer: 'function'"),
    (alone(dense(bias_constraint=described("Mine", "keras.constraints"))), "constraint 'Mine'"),
    (
        alone(dense(bias_initializer=described("Constant", "keras.initializers", value=LAMBDA))),
        "bias_initializer: value: '__lambda__'",
    ),
    (alone(dense(dtype=described("DTypePolicyMap", "keras"))), "'DTypePolicyMap'"),
    (alone(dense(dtype="mixed_float16")), "dtype: 'mixed_float16'"),
    (alone(dense(lora_rank=2)), "lora_rank"),
    (alone(described("GRU", name="f", units=1, stateful=True), 3, 2), "stateful"),
    (
        alone(described("TimeDistributed", name="f", layer=described("Lambda")), 3, 2),
        "layer 'f': the layer 'Lambda'",
    ),
    (alone(sequential(described("Lambda", name="f"), name="inner")), "layer 'inner/f'.*'Lambda'"),
    (functional(X, operation("Add", tensor("x"), LAMBDA)), "layer 'op': '__lambda__'"),
    (functional(X, operation("Add", tensor("x"), "text")), "layer 'op': 'text'"),
    (functional(X, operation("Pad", tensor("x"))), "layer 'op': the operation 'Pad'"),
    (functional(X, called(dense(), tensor("x"), hook=LAMBDA)), "the argument 'hook'"),
    (functional(X, called(alone(dense())), outputs=["x"]), "never called"),
    (functional(X, called(dense(), tensor("hidden"))), "form a loop"),
    (functional(X, called(dense(), tensor("x")), outputs=["x", "hidden"]), "one output"),
    (functional(X, operation("Mean", tensor("x"), axis=0)), "layer 'op': mixes the examples"),
    (functional(X, operation("Add", tensor("x"), [1, 2, 3])), r"shapes \(None, 2\) and \(3,\)"),
    (alone(described("Conv1D", name="f", filters=1, kernel_size=9), 3, 2), "too small an input"),
    (described("MyModel", "__main__"), "Sequential or functional model, not 'MyModel'"),
    (sequential(dense(units=10**9)), "layer 'hidden': units: 1000000000 is not allowed"),
    (alone(dense(units=float("nan"))), "not plain JSON"),
]


@pytest.mark.parametrize(("config", "cause"), REFUSED)
def test_a_configuration_is_refused_when_it_is_stored_and_when_it_is_built(config, cause):
    with pytest.raises(InputError, match=cause):
        StoredModel.from_bytes(model_file(config))
    with pytest.raises(InputError, match=cause):
        build_model(config, 0, (2,))
    assert "this" not in sys.modules


TOO_LARGE = [
    (sequential(entry(2), dense("a", 10**5), dense("b", 10**5)), "layer 'b'.*parameters"),
    # The second layer claims an input of one number.
    (
        functional(
            X, called(dense("a", 10**5), tensor("x")), called(dense("b", 10**5), tensor("a"))
        ),
        "layer 'b'.*parameters",
    ),
    (alone(described("UpSampling2D", name="f", size=10**5), 9, 9, 1), "numbers for one example"),
    (alone(dense(), 10**6, 10**6), "numbers for one example"),
    (
        alone(described("SimpleRNN", name="f", units=1, unroll=True), 10**5, 1),
        "unrolled steps",
    ),
    (sequential(*(dense(str(n)) for n in range(1001))), "1,000 layers"),
    (nested(10), "levels of nested models"),
    (nested(30), "levels of JSON"),
    (alone(dense("n" * 2**22)), "bytes of configuration"),
]


@pytest.mark.parametrize(("config", "cause"), TOO_LARGE)
def test_a_model_beyond_a_limit_is_refused_before_it_allocates(config, cause):
    with pytest.raises(TooLargeError, match=cause):
        StoredModel.checked(config)
    with pytest.raises(TooLargeError, match=cause):
        build_model(config, 0)


def test_an_unbuilt_model_is_held_to_the_limits_at_the_shape_that_it_gets():
    with pytest.raises(TooLargeError, match="parameters"):
        StoredModel.checked(sequential(dense(units=10**6))).facts_for((100,))


def test_the_sizes_and_objects_beside_the_layers_settings_are_never_used():
    lying = dense() | {"build_config": {"input_shape": [None, 10**12]}}
    config = alone(lying) | {"compile_config": {"loss": LAMBDA}}
    assert build_model(config, 0).count_params() == 9
    assert not any(each in str(StoredModel.checked(config).config) for each in ("lambda", "build"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden/1": None}, "'hidden/1' is missing"),
        ({"other/0": np.ones(1, "float32")}, "'other/0' belongs to no layer"),
        ({"hidden/1": np.ones(4, "float32")}, r"shape \(3,\), not float32 of shape \(4,\)"),
        ({"hidden/1": np.ones(3, "int8")}, "not int8"),
        ({"hidden/1": np.array([0, np.inf, 0], "float32")}, "'hidden/1' holds NaN or infinity"),
    ],
)
def test_weights_have_to_match_and_be_finite(change, cause):
    weights = {name: x for name, x in (small_weights() | change).items() if x is not None}
    with pytest.raises(InputError, match=cause):
        StoredModel.from_bytes(model_file(SMALL, weights))


def test_only_a_whole_file_of_our_own_form_is_opened():
    for content in (b"", pickle.dumps(SMALL), b"\x89HDF\r\n\x1a\n" + bytes(99), b"PK\x03\x04" * 9):
        with pytest.raises(InputError, match="stepsmith upload"):
            StoredModel.from_bytes(content)
    with pytest.raises(InputError, match="weights cannot be read"):
        StoredModel.from_bytes(model_file(SMALL, small_weights())[:-1])


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places_in(value[key], (*path, key))


def test_any_value_in_any_place_is_accepted_or_refused_but_never_crashes():
    wrapped = described("Bidirectional", name="both", layer=described("GRU", units=1))
    wrapped["config"]["backward_layer"] = described("GRU", units=1)
    inner = sequential(entry(3, 2), dense(activation="relu"), wrapped, name="inner")
    config = functional(
        called(entry(3, 2)), called(inner, tensor("x")), operation("Add", tensor("inner"), 1)
    )
    assert StoredModel.checked(config).facts.output_shape == (2,)
    for *path, last in list(places_in(config))[1:]:
        for junk in (None, -1, 0.5, "x", [], [[]], {}, {"layers": 1}, LAMBDA):
            place = changed = copy.deepcopy(config)
            for key in path:
                place = place[key]
            place[last] = junk
            with suppress(InputError):
                stored = StoredModel.checked(changed)
                assert stored.facts is None or stored.facts.parameters >= 0


class Dense(layers.Dense):
    """It has the name of one of Keras's layers."""


class Subclassed(keras.Model):
    def call(self, x):
        return x


def relu(x):
    return -x


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (lambda: layers.Lambda(lambda x: x, name="f"), "layer 'f': the layer 'Lambda'"),
        (lambda: Dense(1, name="f"), "layer 'f': 'Dense' of the module"),
        (lambda: layers.Dense(1, relu, name="f"), "layer 'f': activation: 'relu' of the module"),
        (lambda: layers.Dense(1, lambda x: x, name="f"), "layer 'f': activation: .*lambda"),
        (lambda: Subclassed(name="f"), "layer 'f': 'Subclassed' of the module"),
    ],
)
def test_a_users_own_code_is_refused_on_the_users_side(layer, cause):
    with pytest.raises(InputError, match=cause):
        converted(keras.Sequential([layer()]))


def test_weights_that_would_be_lost_are_refused():
    (trained := layers.Dense(2)).build((None, 2))
    with pytest.raises(InputError, match=r"begin it with keras\.Input"):
        converted(keras.Sequential([trained, layers.Dense(1)]))


def test_a_file_is_checked_before_keras_opens_it(tmp_path, monkeypatch):
    monkeypatch.delattr(keras.saving, "load_model")
    with zipfile.ZipFile(path := tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(REFUSED[0][0]))
    with pytest.raises(InputError, match="'Lambda'"):
        converted(path)
    with pytest.raises(InputError, match="not a Keras 3 model"):
        converted(path.rename(tmp_path / "model.h5"))
    path.write_bytes(b"\x89HDF\r\n\x1a\n")
    with pytest.raises(InputError, match="not a Keras 3 model"):
        converted(path)


def test_a_spec_names_what_is_wrong_with_its_model():
    for model in (coordinate_network(), {"kind": "keras", "id": unbuilt()}):
        with pytest.raises(SpecError, match=r"model\.kind: a few_shot task cannot use a keras"):
            stepsmith.train(few_shot() | {"model": model})
    with pytest.raises(SpecError, match=r"model: layer 'f': the layer 'Lambda'"):
        stepsmith.train(few_shot() | {"model": keras.Sequential([layers.Lambda(relu, name="f")])})
