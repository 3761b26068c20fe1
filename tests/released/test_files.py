"""Weights and half-trained optimizers of 0.1.0 give what they gave."""

import numpy as np
import pytest

import stepsmith
from stepsmith.formats import tensor_file
from stepsmith.formats.weights import Weights
from tests.released import recipes
from tests.released.recipes import PIXELS, RELEASE

EXPECTED = {name: x for path in RELEASE.glob("*.npz") for name, x in np.load(path).items()}


def assert_as_released(name, found):
    # Processors round differently. A change of meaning moves these values by 0.01 or more.
    np.testing.assert_allclose(found, EXPECTED[name], rtol=1e-3, atol=2e-4)


def load(name):
    return stepsmith.load(RELEASE / f"{name}.safetensors")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch: make .venv/.torch")


@pytest.mark.parametrize("name", ["few-shot-conv4", "few-shot-full-cell", "few-shot-meta-sgd"])
def test_a_few_shot_phi_gives_the_same_probabilities(name):
    assert_as_released(name, recipes.probabilities(load(name)))


def test_a_sinusoid_phi_fits_waves_as_it_did():
    assert_as_released("sinusoid-maml", recipes.errors_on_waves(load("sinusoid-maml")))


@pytest.mark.parametrize(
    "name", ["optimizer-adafactor", "optimizer-coordinate-lstm", "optimizer-tensor-lstm"]
)
def test_an_optimizer_phi_takes_the_same_steps(name, torch):
    params = [torch.tensor(each, requires_grad=True) for each in (PIXELS[:20], PIXELS[20])]
    optimizer = load(name).torch_optimizer(params, total_steps=20)
    assert_as_released(name, recipes.ten_torch_steps(optimizer, *params))


def keras_model(name):
    import keras

    import stepsmith.layers
    import stepsmith.optimizers  # noqa: F401

    return keras.models.load_model(RELEASE / name)


def test_a_keras_model_with_phi_goes_on_as_it_would_have():
    model = keras_model("half-trained.keras")
    assert model.optimizer.total_steps == 20
    assert_as_released("half-trained.keras", recipes.ten_keras_steps(model)[0])


def test_a_keras_model_with_adafactor_and_conditional_norm_goes_on_as_it_would_have():
    weights = recipes.ten_keras_steps(keras_model(name := "adafactor-conditional-norm.keras"))
    assert_as_released(name, np.concatenate([each.ravel() for each in weights]))


def test_a_file_keeps_its_bytes_when_the_spec_gains_a_field():
    """A job's tasks derive from the bytes of its `init_from`."""
    phi, document = tensor_file.decode(
        "weights", (RELEASE / "few-shot-conv4.safetensors").read_bytes()
    )
    del document["spec"]["task"]["flip"]
    older = tensor_file.encode("weights", phi, document)
    assert Weights.from_bytes(older).to_bytes() == older
