"""`tensor_lstm` against its equation, and the φ that ships."""

import numpy as np
import pytest
from scipy.special import expit as sigmoid
from scipy.special import softmax

import stepsmith
from stepsmith.core.rule import Signal
from stepsmith.core.runtime import tf, xp
from stepsmith.jobs.example_specs import example_file
from stepsmith.jobs.parsing import parse_spec
from stepsmith.rules import rule_for
from stepsmith.rules.tensor_controller import DESIGN

TOTAL = 300


def moved(learned, shapes, steps):
    """Each tensor's change over steps on gradients that depend on it."""
    rule, phi = rule_for(learned.spec.method), tf.nest.map_structure(tf.constant, learned.phi)
    starts = [np.sin(1.0 + np.arange(np.prod(each)) ** 2).reshape(each) for each in shapes]
    params = [tf.constant(each, tf.float32) for each in starts]
    state = rule.initial_state(xp, params)
    for step in range(1, steps + 1):
        gradients = [each + 0.3 * tf.cos(step * each) for each in params]
        signal = Signal(gradients, tf.constant(float(step)), total_steps=tf.constant(float(TOTAL)))
        params, state = rule.update(xp, phi, state, params, signal)
    return starts, [each.numpy() - start for each, start in zip(params, starts, strict=True)]


def test_the_untrained_rule_mixes_adams_direction_and_the_gradient_for_a_vector():
    (start,), (change,) = moved(stepsmith.pretrained().untrained(), [(5,)], steps=3)
    theta, m, v = start, 0, 0
    beta_1, gradient_share = sigmoid(-DESIGN["vector_momentum"]), sigmoid(DESIGN["vector_gradient"])
    for t in (1, 2, 3):
        g = theta + 0.3 * np.cos(t * theta)
        m, v = beta_1 * m + (1 - beta_1) * g, 0.98 * v + 0.02 * g**2
        schedule = min(t / (TOTAL * sigmoid(DESIGN["warm_up"])), 1) * (1 - (t - 1) / TOTAL)
        direction = ((1 - gradient_share) * m + gradient_share * g) / np.sqrt(v / (1 - 0.98**t))
        theta = theta - schedule * np.exp(DESIGN["vector_size"]) * direction
    assert change == pytest.approx(theta - start, rel=1e-3)


def newton_schulz(x):
    x = x / np.linalg.norm(x)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


@pytest.mark.parametrize("shape", [(6, 8), (20, 4), (3, 3, 2, 5)])
def test_the_untrained_rule_mixes_four_directions_for_a_matrix(shape):
    (start,), (change,) = moved(stepsmith.pretrained().untrained(), [shape], steps=3)
    theta, m, v = start.reshape(-1, shape[-1]), 0, 0
    short, long = sorted(theta.shape)
    beta_1 = sigmoid(-DESIGN["matrix_momentum"])
    mix = softmax([*(DESIGN[f"matrix_{name}"] for name in ("adam", "gradient", "factored")), 0])
    for t in (1, 2, 3):
        g = theta + 0.3 * np.cos(t * theta)
        m, v = beta_1 * m + (1 - beta_1) * g, 0.98 * v + 0.02 * g**2
        v_hat, nesterov = v / (1 - 0.98**t), beta_1 * m + (1 - beta_1) * g
        directions = [
            m / np.sqrt(v_hat),
            g / np.sqrt(v_hat),
            nesterov / np.sqrt(np.outer(v_hat.mean(1), v_hat.mean(0)) / v_hat.mean()),
            0.3 * np.sqrt(long) * newton_schulz(nesterov),
        ]
        weight = np.sqrt(np.sum(theta**2) / short + 0.1) ** DESIGN["weight_power"]
        size = np.exp(DESIGN["matrix_size"]) * np.sqrt(64 / long) * weight
        decay = (np.exp(DESIGN["decay"]) - 1) / TOTAL
        schedule = min(t / (TOTAL * sigmoid(DESIGN["warm_up"])), 1) * (1 - (t - 1) / TOTAL)
        theta = theta - schedule * (size * np.tensordot(mix, directions, 1) + decay * theta)
    expected = theta.reshape(shape) - start
    assert np.linalg.norm(change - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("rows_in_use", "push", "log_change"), [(100, 9, 1.25), (10, 9, 0), (10, -9, -1.25)]
)
def test_phi_may_shrink_a_sparse_tables_steps_but_not_enlarge_them(rows_in_use, push, log_change):
    learned, is_matrix_feature = stepsmith.pretrained().untrained(), 13
    rule, table = rule_for(learned.spec.method), [tf.zeros((100, 4))]
    gradient = np.random.default_rng(0).normal(size=(100, 4)).astype("float32")
    gradient[rows_in_use:] = 0
    signal = Signal([tf.constant(gradient)], tf.constant(1.0), total_steps=tf.constant(50.0))

    def step_size(push):
        learned.phi["output/kernel"][0, is_matrix_feature] = push
        phi = tf.nest.map_structure(tf.constant, learned.phi)
        return np.linalg.norm(rule.update(xp, phi, rule.initial_state(xp, table), table, signal)[0])

    assert np.log(step_size(push) / step_size(0)) == pytest.approx(log_change, abs=0.01)


def test_the_pretrained_phi_was_made_by_its_committed_spec():
    learned = stepsmith.pretrained()
    assert learned.spec == parse_spec(example_file("pretrained"))
    assert learned.metadata.step == learned.spec.outer.steps
    assert np.abs(learned.phi["output/kernel"]).max() > 0.1


def test_a_stored_phi_keeps_its_meaning():
    """Recorded, not derived: it fails if a feature or a constant changes its place or its scale."""
    _, changes = moved(stepsmith.pretrained(), [(3, 3, 2, 8), (20, 6), (6,)], steps=20)
    recorded = [4.3759, 3.9981, 0.7897]
    assert [np.linalg.norm(each) for each in changes] == pytest.approx(recorded, rel=1e-3)
