"""The learned rules, against their equations written out one coordinate at a time."""

import numpy as np
import pytest
from scipy.special import expit as sigmoid

from stepsmith.core.rule import Signal
from stepsmith.core.runtime import tf, xp
from stepsmith.rules import rule_for
from stepsmith.rules.coordinatewise import log_and_sign
from stepsmith.spec.methods import CoordinateLstmSpec, MetaLstmSpec

SHAPES = [(2, 2), (3,)]
TENSOR_OF = [0, 0, 0, 0, 1, 1, 1]
RNG = np.random.default_rng(0)
THETA, LOSSES = RNG.normal(size=7), [1.5, 0.2, 1e-6]
GRADIENTS = RNG.normal(size=(3, 7)) * np.array([1, 1, 1e-2, 1e-5, 0, 1, 3])


def phi_of(rule, noise):
    rng = np.random.default_rng(1)
    phi = rule.initial_phi(rng, SHAPES)
    return {name: value + noise * rng.normal(size=value.shape) for name, value in phi.items()}


def run(rule, phi, steps=3):
    def tensors(flat):
        return [tf.constant(flat[:4].reshape(2, 2)), tf.constant(flat[4:])]

    params = tensors(THETA)
    state = rule.initial_state(xp, params)
    for gradient, loss in zip(GRADIENTS[:steps], LOSSES, strict=False):
        signal = Signal(tensors(gradient), None, loss=tf.constant(loss, tf.float64))
        params, state = rule.update(
            xp, tf.nest.map_structure(tf.constant, phi), state, params, signal
        )
    return np.concatenate([tensor.numpy().ravel() for tensor in params])


def pair(x):
    return [np.log(max(abs(x), np.exp(-10))) / 10, np.clip(np.exp(10) * x, -1, 1)]


def lstm(kernel, bias, inputs, memory):
    h, c = memory
    i, f, o, g = np.split(kernel @ [*inputs, *h] + bias[:, 0], 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def test_log_and_sign_at_known_points():
    magnitude, sign = log_and_sign(xp, tf.constant([0, -1, np.exp(-11), np.exp(5)], tf.float64))
    assert magnitude.numpy() == pytest.approx([-1, 0, -1, 0.5])
    assert sign.numpy() == pytest.approx([0, -1, np.exp(-1), 1])


@pytest.mark.parametrize("hidden_size", [0, 3])
@pytest.mark.parametrize("candidate", ["gradient", "learned"])
@pytest.mark.parametrize("gate_bias", ["shared", "per_tensor"])
def test_meta_lstm_follows_its_equations(hidden_size, candidate, gate_bias):
    settings = {"hidden_size": hidden_size, "candidate": candidate, "gate_bias": gate_bias}
    rule = rule_for(MetaLstmSpec(kind="meta_lstm", gradient_scale=0.5, **settings))
    phi = phi_of(rule, noise=0.5)
    expected = []
    for k, theta in enumerate(THETA):
        gates, h, memory = np.zeros(2), 0.0, np.zeros((2, hidden_size))
        bias = phi["gates/bias"][:, TENSOR_OF[k] if gate_bias == "per_tensor" else 0]
        for g, loss in zip(0.5 * GRADIENTS[:, k], LOSSES, strict=True):
            x = [*pair(loss), *pair(g)]
            if hidden_size:
                x, _ = memory = lstm(phi["lstm/kernel"], phi["lstm/bias"], x, memory)
            recurrent = (
                phi["gates/from_theta"][:, 0] * theta + phi["gates/from_previous"][:, 0] * gates
            )
            f, i = gates = sigmoid(phi["gates/from_x"] @ x + recurrent + bias)
            if candidate == "gradient":
                theta = f * theta + i * -g
            else:
                c, o = phi["candidate/kernel"] @ [h, *x, g] + phi["candidate/bias"][:, 0]
                theta = f * theta + i * np.tanh(c)
                h = sigmoid(o) * np.tanh(theta)
        expected.append(theta)
    assert run(rule, phi) == pytest.approx(expected)


@pytest.mark.parametrize(("candidate", "shape"), [("gradient", lambda g: g), ("learned", np.tanh)])
def test_the_untrained_meta_lstm_descends(candidate, shape):
    """Some tutorials drop the candidate's sign, which ascends."""
    rule = rule_for(MetaLstmSpec(kind="meta_lstm", candidate=candidate, input_bias=0))
    expected = sigmoid(5) * THETA - 0.5 * shape(GRADIENTS[0])
    assert run(rule, phi_of(rule, noise=0), steps=1) == pytest.approx(expected, abs=0.02)


def test_coordinate_lstm_follows_its_equations():
    rule = rule_for(CoordinateLstmSpec(kind="coordinate_lstm", hidden_size=3, output_scale=0.1))
    phi = phi_of(rule, noise=0.5)
    expected = THETA.copy()
    for k in range(len(THETA)):
        lower = upper = np.zeros((2, 3))
        for g in GRADIENTS[:, k]:
            lower = lstm(phi["lstm0/kernel"], phi["lstm0/bias"], pair(g), lower)
            upper = lstm(phi["lstm1/kernel"], phi["lstm1/bias"], lower[0], upper)
            expected[k] += 0.1 * phi["output/kernel"][0] @ upper[0]
    assert run(rule, phi) == pytest.approx(expected)
