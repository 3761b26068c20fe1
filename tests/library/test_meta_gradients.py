"""Every tensor of φ gets a meta-gradient that is not zero and matches finite differences."""

import numpy as np
import pytest

from stepsmith.core.runtime import compiled, tf
from stepsmith.core.unroll import Unroll
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds.optimizer.truncated import TruncatedBackprop
from stepsmith.rules import rule_for
from stepsmith.training.backprop import Backprop, differentiated
from tests.support.precision import in_float64
from tests.support.runs import family_for, trainer_for
from tests.support.specs import few_shot, optimizer
from tests.support.tables import parsed, run_for, shops, table

MLP = {"kind": "mlp", "hidden_sizes": [5]}
CONV = {"kind": "conv4", "filters": 8, "pooling": "floor"}
MEANS = {"head": "class_means"}
SECOND = {"second_order": True}
FULL_CELL = {"hidden_size": 3, "candidate": "learned", "batch_size": 4, "inner_steps": 3}
SHORT = {"task": {"horizon": 3}, "estimator": {"kind": "backprop", "truncation": None}}
SMALL_LSTM = {"kind": "coordinate_lstm", "hidden_size": 3}

CASES = {
    "meta_lstm": few_shot(model=MLP),
    "meta_lstm, second order": few_shot(model=MLP | {"head": "random"}, method=SECOND),
    "full cell": few_shot(model=MLP | {"norm": "conditional_layer"}, method=FULL_CELL),
    "full cell, second order": few_shot(model=MLP | {"norm": "batch"}, method=FULL_CELL | SECOND),
    "conv4, batch norm": few_shot(model=CONV | {"norm": "batch", "head": "random"}),
    "conv4, second order": few_shot(model=CONV | {"norm": "conditional_layer"}, method=SECOND),
    "biases for each step": few_shot(model=MLP, method={"gate_bias": "per_step"} | SECOND),
    "class means": few_shot(model=MLP | MEANS),
    "cosine": few_shot(model=MLP | {"head": "cosine"}),
    "class means, last block": few_shot(
        model=MLP | MEANS | {"hidden_sizes": [5, 5]}, method={"adapt": "last_block"} | SECOND
    ),
    "maml": few_shot(model=MLP | MEANS, method={"kind": "maml", "adapt": "all"}),
    "first-order maml": few_shot(model=MLP, method={"kind": "maml", "second_order": False}),
    "meta_sgd": few_shot(model=MLP, method={"kind": "meta_sgd", "learning_rate": 0.5}),
    "sinusoid": {"task": {"kind": "sinusoid"}, "method": {"inner_steps": 2}},
    "inner sgd": few_shot(model=MLP | {"norm": "none"}, method={"kind": "sgd"}),
    "inner adam": few_shot(model=MLP, method={"kind": "adam"} | SECOND),
    "inner adafactor": few_shot(
        model=MLP | {"head": "random"},
        method={"kind": "adafactor", "min_dim_size_to_factor": 3, "beta_1": 0.5} | SECOND,
    ),
    "coordinate_lstm": optimizer(method=SMALL_LSTM, **SHORT),
    "coordinate_lstm, second order": optimizer(method=SMALL_LSTM | SECOND, **SHORT),
    "coordinate_lstm, truncated": optimizer(
        task={"horizon": 4}, method=SMALL_LSTM, estimator={"kind": "backprop", "truncation": 2}
    ),
    "tensor_lstm": optimizer(method={"hidden_size": 2}, **SHORT),
    "learned rate": optimizer(method={"kind": "adam", "schedule": "cosine"}, **SHORT),
}


def perturbed_problem(spec):
    family = family_for(spec)
    rng = np.random.default_rng(0)
    phi = trainer_for(spec).initial_state().phi
    phi = {
        name: in_float64(value) + 0.1 * rng.normal(size=value.shape) for name, value in phi.items()
    }
    if spec.model and spec.model.kind == "conv4" and spec.model.norm == "batch":
        # On a 1×1 map the next batch norm cancels this offset, unless ReLU cuts some of it off.
        phi["start/block2/offset"] -= 0.8
    return phi, in_float64(family.sample("train", 0))


def objective_with_stopped_inputs_held(spec, phi, task, held):
    """The objective, written out. What the estimator stops comes from `held`, if that is given."""
    method, seen = spec.method, []

    def hold(value):
        seen.append(value)
        return value if held is None else held[len(seen) - 1]

    rule = rule_for(method)
    update = rule.update
    if not method.second_order:
        rule.update = lambda xp, phi, state, params, signal: update(
            xp,
            phi,
            state,
            params,
            signal._replace(gradients=hold(signal.gradients), loss=hold(signal.loss)),
        )
    unroll = Unroll(rule, method.inner_steps)
    task, carry = unroll.start(phi, task)
    total, window = 0, spec.estimator.truncation or method.inner_steps
    for taken in range(0, method.inner_steps, window):
        steps = min(window, method.inner_steps - taken)
        carry, _ = unroll.advance(phi, task, carry, steps)
        total += (last := task.objective(carry.params)[0]) * steps
        carry = hold(carry)
    return total / method.inner_steps, seen, last


@pytest.mark.parametrize("case", CASES)
def test_every_tensor_of_phi_matches_finite_differences(case):
    spec = parse_spec(CASES[case])
    method = spec.method
    phi, task = perturbed_problem(spec)
    unroll = Unroll(rule_for(method), method.inner_steps, method.second_order)
    estimator = Backprop(unroll, lambda _: task)
    if window := spec.estimator.truncation:
        estimator = TruncatedBackprop(unroll, window, lambda _: task)
    estimate, _ = estimator.estimate(phi, 0, {})

    objective = compiled(lambda *arguments: objective_with_stopped_inputs_held(spec, *arguments))
    _, held, value = objective(phi, task, None)
    assert float(estimate.objective) == pytest.approx(float(value))
    rng, h = np.random.default_rng(1), 1e-9  # small, so that no kink of ReLU or clip is crossed
    for name, tensor in phi.items():
        direction = rng.normal(size=tensor.shape)
        up, down = (objective(phi | {name: tensor + s * direction}, task, held)[0] for s in (h, -h))
        slope = np.sum(estimate.gradients[name].numpy() * direction)
        assert abs(slope) > 1e-6, name
        assert slope == pytest.approx(float(up - down) / (2 * h), rel=1e-3, abs=5e-7), name


@pytest.mark.parametrize("kind", ["adam", "adafactor", "meta_lstm"])
def test_an_input_column_of_zeros_gives_finite_meta_gradients(kind):
    spec = parse_spec(few_shot(model=MLP, method={"kind": kind} | SECOND))
    family = family_for(spec)
    assert not np.any(family.sample("train", 1).support.images[:, 0, 0])
    trainer = trainer_for(spec)
    assert 0 < trainer.step(trainer.initial_state()).points["gradient_norm"] < np.inf


@pytest.mark.parametrize(
    "spec",
    [
        table(shops(rows=6), task={"order": "day"}),  # Some queries are padding.
        {"task": {"kind": "sinusoid"}, "method": {"inner_steps": 2}, "outer": {"meta_batch": 2}},
    ],
    ids=["table", "sinusoid"],
)
def test_a_vectorised_meta_gradient_is_the_mean_of_those_of_its_tasks(spec):
    run = run_for(spec)
    with parsed(spec) as (spec, _):
        unroll = Unroll(rule_for(spec.method), 2, spec.method.second_order)
    phi, batch = run.trainer.initial_state().phi, run.study.family.batch("train", 7, 2)

    def alone(number):
        task = tf.nest.map_structure(
            lambda x: tf.constant(x[number]) if isinstance(x, np.ndarray) else x, batch
        )
        return differentiated(unroll, phi, task, None, 2)[0]

    (together, _), first, second = run.study.work["estimate"](phi, 7, {}), alone(0), alone(1)
    assert float(first.objective) != pytest.approx(float(second.objective))
    for found, *each in zip(*map(tf.nest.flatten, (together, first, second)), strict=True):
        expected = np.mean(each, 0)
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
