"""Adam and Adafactor, held to steps worked by hand."""

import math

import numpy as np
import pytest

from stepsmith.core.rule import Signal
from stepsmith.core.runtime import tf, xp
from stepsmith.rules import classic_rule


def run(kind, rate, theta, gradients, dtype=tf.float64, **settings):
    rule = classic_rule(kind, rate, settings)
    params = [tf.constant(theta, dtype)]
    state = rule.initial_state(xp, params)
    for t, gradient in enumerate(gradients, 1):
        signal = Signal([tf.constant(gradient, dtype)], tf.constant(t, dtype))
        params, state = rule.update(xp, {}, state, params, signal)
    return params[0].numpy(), {name: value.numpy() for name, value in state.items()}


PLAIN = {"multiply_by_parameter_scale": False, "clipping_threshold": None}
FACTORED = {**PLAIN, "min_dim_size_to_factor": 2}


def test_adam_takes_two_hand_worked_steps():
    theta, state = run("adam", 0.1, [1.0], [[2.0], [-1.0]], beta_1=0.5, beta_2=0.75, epsilon=0.5)
    # t=1: m̂ = 2, v̂ = 4.   t=2: m = 0, v = 1, so the second step is zero.
    assert theta == pytest.approx([1 - 0.1 * 2 / 2.5])
    assert state["v_0"] == pytest.approx([1.0])


def test_adam_corrects_its_second_step():
    theta, _ = run("adam", 1.0, [0.0], [[2.0], [4.0]], beta_1=0.5, beta_2=0.75, epsilon=0)
    # t=2: m = 2.5 and v = 4.75, over 1 − 0.25 and 1 − 0.5625.
    assert theta == pytest.approx([-1 - (2.5 / 0.75) / math.sqrt(4.75 / 0.4375)])


def test_adam_without_bias_correction_uses_the_raw_moments():
    theta, _ = run("adam", 0.1, [1.0], [[2.0]], bias_correction=False, epsilon=0)
    assert theta == pytest.approx([1 - 0.1 * 0.2 / math.sqrt(0.004)])


def test_adafactor_takes_a_hand_worked_factored_step():
    theta, state = run("adafactor", 1.0, np.zeros((2, 3)), [[[1, 2, 2], [3, 0, 0]]], **FACTORED)
    # s = [[1, 4, 4], [9, 0, 0]]: row means (3, 3), column means (5, 2, 2), so v = (5, 2, 2).
    assert sorted(value.size for value in state.values()) == [2, 3]
    assert -theta == pytest.approx(np.array([[1, 2, 2], [3, 0, 0]]) / np.sqrt([5, 2, 2]))


def test_adafactor_weights_new_squares_by_one_minus_beta_2():
    """A widely copied version leaves this weight out of r and c."""
    gradients = [np.full((2, 2), 2.0), np.full((2, 2), 4.0)]
    _, state = run("adafactor", 1.0, np.zeros((2, 2)), gradients, beta_2=0.75, **FACTORED)
    for factor in state.values():
        assert factor.ravel() == pytest.approx([0.75 * (0.25 * 4) + 0.25 * 16] * 2)


def test_adafactor_decays_by_the_papers_schedule():
    _, state = run("adafactor", 1.0, [0.0], [[2.0], [4.0]], **PLAIN)
    assert state["v_0"] == pytest.approx([(1 - 2**-0.8) * 4 + 2**-0.8 * 16])


def test_adafactor_clips_by_the_root_mean_square():
    """A widely copied version takes the sum of squares, here 16, in its place."""
    settings = {"multiply_by_parameter_scale": False, "beta_2": 0.75}
    gradient = [[1.0, -1.0, 1.0, 1.0]]  # v = 1/4, so |u| = 2
    clipped, _ = run("adafactor", 1.0, np.zeros(4), gradient, clipping_threshold=0.5, **settings)
    unclipped, _ = run("adafactor", 1.0, np.zeros(4), gradient, clipping_threshold=3, **settings)
    assert clipped == pytest.approx([-0.5, 0.5, -0.5, -0.5])
    assert unclipped == pytest.approx([-2, 2, -2, -2])


def test_adafactor_scales_by_the_root_mean_square_of_the_parameters():
    """A widely copied version takes the sum of squares, here 50, in its place."""
    theta, _ = run("adafactor", 0.1, [1.0, 7.0], [[3.0, -3.0]])
    assert theta == pytest.approx([1 - 0.1 * 5, 7 + 0.1 * 5])


def test_adafactor_moves_parameters_that_are_zero_by_epsilon_2():
    assert run("adafactor", 0.1, [0.0], [[3.0]], epsilon_2=0.5)[0] == pytest.approx([-0.05])


def test_adafactor_keeps_momentum_of_the_clipped_update():
    theta, _ = run("adafactor", 1.0, [0.0], [[2.0], [2.0]], beta_1=0.5, **PLAIN)
    assert theta == pytest.approx([-(0.5 + 0.75)])


@pytest.mark.parametrize(
    ("t", "scaled", "rate"), [(1, True, 0.01), (40_000, True, 0.005), (1, False, 0.0005)]
)
def test_adafactor_takes_the_relative_step_when_given_no_rate(t, scaled, rate):
    rule = classic_rule("adafactor", None, {"multiply_by_parameter_scale": scaled})
    assert float(rule.rate(xp, tf.constant(float(t)))) == pytest.approx(rate)


def test_adafactor_uses_a_given_rate_as_given():
    assert run("adafactor", 0.3, [0.0], [[5.0]], **PLAIN)[0] == pytest.approx([-0.3])


def test_adafactor_factors_each_tap_of_a_convolution_kernel_on_its_own():
    rng = np.random.default_rng(0)
    gradient = rng.normal(size=(3, 3, 4, 5)) * rng.uniform(0.01, 10, (3, 3, 1, 1))
    settings = {**PLAIN, "min_dim_size_to_factor": 4}
    theta, state = run("adafactor", 1.0, np.zeros_like(gradient), [gradient], **settings)
    assert sum(value.size for value in state.values()) == 9 * (4 + 5)
    for tap in np.ndindex(3, 3):
        s = gradient[tap] ** 2
        v = np.outer(s.sum(axis=1), s.sum(axis=0)) / s.sum()
        assert -theta[tap] == pytest.approx(gradient[tap] / np.sqrt(v))


def test_adafactor_survives_a_row_and_a_column_of_zero_gradient_in_float32():
    gradient = [[0, 0, 0], [0, 1e6, 2e6], [0, 3e6, 4e6]]
    theta, _ = run("adafactor", 1.0, np.zeros((3, 3)), [gradient], tf.float32, **FACTORED)
    assert not theta[0].any()
    assert not theta[:, 0].any()
    assert (theta[1:, 1:] < -0.1).all()


@pytest.mark.parametrize(
    ("shape", "floats"), [((256, 256), 512), ((256, 127), 256 * 127), ((300,), 300), ((), 1)]
)
def test_adafactor_keeps_no_more_state_than_it_needs(shape, floats):
    shapes = classic_rule("adafactor", None, {}).state_shapes([shape])
    assert sum(map(math.prod, shapes.values())) == floats


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (16, 40)])
def test_muon_steps_along_the_gradients_singular_vectors_at_adams_size(shape):
    g = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    rule, params = classic_rule("muon", 1.0, {}), [tf.zeros(shape)]
    signal = Signal([tf.constant(g)], tf.constant(1.0))
    (theta,), _ = rule.update(xp, {}, rule.initial_state(xp, params), params, signal)
    u, _, vt = np.linalg.svd(g.reshape(-1, shape[-1]), full_matrices=False)
    along = -u.T @ theta.numpy().reshape(-1, shape[-1]) @ vt.T / (0.2 * np.sqrt(g.size / 16))
    np.testing.assert_allclose(along, np.diag(np.diag(along)), atol=1e-3)
    np.testing.assert_allclose(np.diag(along), 1, atol=0.35)
