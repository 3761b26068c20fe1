"""`tensor_lstm` against its equation, and the φ that ships."""

import numpy as np
import pytest
from scipy.special import expit as sigmoid

import stepsmith
from stepsmith.example_specs import example_file
from stepsmith.rules import rule_for
from stepsmith.rules.base import Signal
from stepsmith.rules.tensor_controller import DESIGN
from stepsmith.runtime import tf, xp
from stepsmith.spec import parse_spec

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


def test_the_pretrained_phi_was_made_by_its_committed_spec():
    learned = stepsmith.pretrained()
    assert learned.spec == parse_spec(example_file("pretrained"))
    assert learned.metadata.step == learned.spec.outer.steps
    assert np.abs(learned.phi["output/kernel"]).max() > 0.1


def test_a_stored_phi_keeps_its_meaning():
    """Recorded, not derived: it fails if a feature or a constant changes its place or its scale."""
    _, changes = moved(stepsmith.pretrained(), [(3, 3, 2, 8), (20, 6), (6,)], steps=20)
    recorded = [4.1258, 3.7384, 0.8428]
    assert [np.linalg.norm(each) for each in changes] == pytest.approx(recorded, rel=1e-3)
