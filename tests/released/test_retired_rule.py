"""`tensor_lstm_v1` serves what 0.1.0 stored, and nothing else."""

import hashlib
import warnings

import numpy as np
import pytest

import stepsmith
from stepsmith.core.rule import Signal
from stepsmith.core.runtime import tf, xp
from stepsmith.errors import InputError, SpecError
from stepsmith.jobs.form import form_fields
from stepsmith.jobs.parsing import parse_spec
from stepsmith.resources import base
from stepsmith.resources.local import LocalResources
from stepsmith.rules import rule_for
from tests.released import recipes
from tests.released.recipes import RELEASE
from tests.released.test_files import assert_as_released, keras_model, load
from tests.support.drivers import KerasDriver, TorchDriver, noise
from tests.support.phis import fresh_phi, retired_phi
from tests.support.specs import optimizer

OLD_PHI = str(RELEASE / "optimizer-tensor-lstm.safetensors")
OWN_PHIS = ["optimizer-tensor-lstm", "optimizer-adafactor", "optimizer-coordinate-lstm"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch: make .venv/.torch")


@pytest.fixture
def whole(torch):
    return torch.load(RELEASE / "half-trained-whole.pt", weights_only=False)


def test_the_phi_that_0_1_0_shipped_keeps_its_bytes():
    digest = hashlib.sha256(base.PRETRAINED_V1_PATH.read_bytes()).hexdigest()
    assert digest == "5d6b4a5d6a326d4b6196b588c4fd3ba1a09243568c60415aea6b8ff0b4df5437"


@pytest.mark.parametrize(
    ("init_from", "named", "meant"),
    [
        (None, "tensor_lstm", "tensor_lstm"),
        ("pretrained", "tensor_lstm", "tensor_lstm"),
        (OLD_PHI, "tensor_lstm", "tensor_lstm_v1"),
        (OLD_PHI, "tensor_lstm_v1", "tensor_lstm_v1"),
        (OLD_PHI, None, "tensor_lstm_v1"),
    ],
)
def test_tensor_lstm_is_todays_rule_unless_the_job_goes_on_from_an_old_phi(init_from, named, meant):
    spec = optimizer(init_from=init_from, method={"kind": named} if named else {})
    with LocalResources() as resources:
        assert parse_spec(spec, resources).method.kind == meant
        (kind,) = (x for x in form_fields([spec], resources) if x.path == "method.kind")
    assert kind.value == meant
    assert ("tensor_lstm_v1" in kind.choices) == (init_from == OLD_PHI)


@pytest.mark.parametrize("init_from", [None, "pretrained"])
def test_any_other_job_is_refused_the_retired_rule(init_from):
    with pytest.raises(SpecError, match=r"method\.kind: tensor_lstm_v1 is retired"):
        parse_spec(optimizer(init_from=init_from, method={"kind": "tensor_lstm_v1"}))


@pytest.mark.parametrize("total_steps", [20, None])
def test_a_pytorch_state_goes_on_with_the_phi_that_0_1_0_shipped(total_steps, torch):
    saved = torch.load(RELEASE / "half-trained.pt")
    params = [each.clone().requires_grad_() for each in saved["weights"]]
    first, second = (stepsmith.pretrained().torch_optimizer(params, total_steps) for _ in range(2))
    with pytest.warns(UserWarning, match=r"from 0\.1\.0"):
        first.load_state_dict(saved["optimizer"])
    with pytest.warns(UserWarning, match="another φ, of tensor_lstm_v1"):
        second.load_state_dict(first.state_dict())
    assert_as_released("half-trained.pt", recipes.ten_torch_steps(second, *params))


@pytest.mark.parametrize("name", OWN_PHIS)
def test_a_pytorch_state_goes_on_with_an_old_phi_of_ones_own(name, whole):
    params = whole[name].param_groups[0]["params"]
    resumed = load(name).torch_optimizer(params, total_steps=20)
    with warnings.catch_warnings(action="error"):
        resumed.load_state_dict(whole[f"{name} state"])
    assert_as_released(f"pickled-{name}", recipes.ten_torch_steps(resumed, *params))


def test_a_pytorch_state_is_refused_by_a_phi_that_cannot_have_made_it(whole):
    params = whole["pretrained"].param_groups[0]["params"]
    for phi, cause in [(fresh_phi(seed=1), r"from 0\.1\.0"), (load(OWN_PHIS[2]), "another")]:
        with pytest.raises(InputError, match=cause):
            phi.torch_optimizer(params, 20).load_state_dict(whole["pretrained state"])


@pytest.mark.parametrize("name", ["pretrained", *OWN_PHIS])
def test_a_pickled_pytorch_optimizer_goes_on_as_it_would_have(name, whole):
    params = whole[name].param_groups[0]["params"]
    assert_as_released(f"pickled-{name}", recipes.ten_torch_steps(whole[name], *params))


def test_keras_weights_go_on_with_the_phi_that_0_1_0_shipped():
    model = keras_model("half-trained.keras")
    model.compile(stepsmith.pretrained().keras_optimizer(), model.loss)
    model.optimizer.build(model.trainable_variables)
    with pytest.warns(UserWarning, match=r"from 0\.1\.0"):
        model.load_weights(RELEASE / "half-trained.keras")
    assert_as_released("half-trained.keras", recipes.ten_keras_steps(model)[0])


@pytest.mark.parametrize("framework", ["keras", "torch"])
def test_a_state_of_the_untrained_rule_goes_on_untrained(framework, tmp_path, request):
    if framework == "torch":
        request.getfixturevalue("torch")
    driver = {"keras": KerasDriver, "torch": TorchDriver}[framework]
    stepsmith.pretrained().untrained().save(path := tmp_path / "untrained.safetensors")
    first = driver(retired_phi().untrained(), [noise((6, 4))], 20)
    second = driver(stepsmith.load(path), first.descend(2))
    state = first.save_without_phi(tmp_path)
    with pytest.warns(UserWarning, match=r"from 0\.1\.0") as said:
        second.load(state)
    np.testing.assert_array_equal(second.descend(2)[0], first.descend(2)[0])
    assert "untrained φ" in str(said[0].message)


def moved(learned, shapes, steps):
    """Each tensor's change over steps on gradients that depend on it."""
    rule, phi = rule_for(learned.spec.method), tf.nest.map_structure(tf.constant, learned.phi)
    starts = [np.sin(1.0 + np.arange(np.prod(each)) ** 2).reshape(each) for each in shapes]
    params = [tf.constant(each, tf.float32) for each in starts]
    state = rule.initial_state(xp, params)
    for step in range(1, steps + 1):
        gradients = [each + 0.3 * tf.cos(step * each) for each in params]
        signal = Signal(gradients, tf.constant(float(step)), total_steps=tf.constant(300.0))
        params, state = rule.update(xp, phi, state, params, signal)
    return [each.numpy() - start for each, start in zip(params, starts, strict=True)]


def test_a_stored_phi_keeps_its_meaning():
    """Recorded, not derived: it fails if a feature or a constant changes its place or its scale."""
    changes = moved(retired_phi(), [(3, 3, 2, 8), (20, 6), (6,)], steps=20)
    recorded = [4.3759, 3.9981, 0.7897]
    assert [np.linalg.norm(each) for each in changes] == pytest.approx(recorded, rel=1e-3)
