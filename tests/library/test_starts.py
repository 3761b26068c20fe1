"""Workloads that start from trained weights, and those on generated text and tables."""

import numpy as np
import pytest
from scipy.stats import skew

import stepsmith
from stepsmith.core.rule import Rule
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.rules.learned_rate import phi_for_rate_factor
from stepsmith.training.baselines import baseline_rule
from tests.support.runs import family_for
from tests.support.specs import optimizer

pytestmark = pytest.mark.usefixtures("without_xla")


def family(network, **task):
    sizes = {"width": 32, "examples": 20_000, "horizon": 100}
    return family_for(parse_spec(optimizer(task={"networks": [network], **sizes, **task})))


def after_adam(task, *rates):
    """The lowest held-out loss that any of the rates gives."""
    stepper, scorer = Stepper(baseline_rule("adam", {}, "linear", frozenset())), Scorer()
    ends = (stepper.final_params(phi_for_rate_factor(rate), task) for rate in rates)
    return min(scorer.loss(task, end, "held_out_loss") for end in ends)


def over_a_random_matrix(weights):
    """The largest singular value, which random matrices keep below 1."""
    centred = weights - weights.mean()
    return np.linalg.norm(centred, 2) / (centred.std() * np.sqrt(weights.shape).sum())


def test_a_network_to_fine_tune_is_visibly_trained_and_wiping_it_loses():
    drawn = family({"kind": "mlp", "start": "fine_tune", "depth": 2, "width": 64})
    task, other = drawn.sample("train", 0), drawn.sample("train", 1)
    assert (task.goal, task.training.size <= 512) == ("held_out_loss", True)
    *body, head = (each.numpy() for each in task.initial_params if each.ndim == 2)
    assert min(map(over_a_random_matrix, body)) > 1.2 > over_a_random_matrix(head)
    np.testing.assert_array_equal(task.initial_params[0], other.initial_params[0])
    assert not np.array_equal(head, other.initial_params[-2])
    wiped = task._replace(
        initial_params=task.model.network.initial_params(np.random.default_rng(0))
    )
    assert after_adam(task, 0.003, 0.01) < 0.9 * after_adam(wiped, 0.01, 0.03)


def test_a_warm_start_is_the_same_every_time_and_has_learned_from_other_examples():
    warm, again = (family({"kind": "mlp", "start": "warm"}).sample("train", 0) for _ in range(2))
    np.testing.assert_array_equal(warm.initial_params[0], again.initial_params[0])
    fresh, scorer = family("mlp").sample("train", 0), Scorer()
    assert warm.training.size == fresh.training.size // 2
    first = [scorer.first_loss(task, "held_out_loss") for task in (warm, fresh)]
    assert first[0] < 0.5 * first[1]


def test_a_lora_shows_the_rule_only_thin_matrices_and_starts_as_the_trained_network():
    network = {"kind": "transformer", "data": "text", "start": "lora", "width": 16}
    task = family(network).sample("train", 0)
    a, b = task.initial_params[::2], task.initial_params[1::2]
    assert {each.shape[1] for each in a} == {each.shape[0] for each in b} == {task.model.rank}
    assert all(np.all(each) for each in a)
    assert not any(np.any(each) for each in b)
    whole = task._replace(model=task.model.network)
    assert task.loss(task.initial_params, 0) == whole.loss(task.model.weights, 0)
    assert after_adam(task, 0.003) < 0.99 * Scorer().first_loss(task, "held_out_loss")


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("mlp", "text"),
        ("recurrent", "text"),
        ("mlp", "table"),
        ("regression", "table"),
    ],
)
def test_on_generated_data_a_network_beats_the_best_constant_guess(kind, data):
    task = family({"kind": kind, "data": data}, horizon=400, width=16).sample("train", 0)
    targets = task.held_out.targets.numpy()
    shares = np.unique(targets, return_counts=True)[1] / targets.size
    guess = targets.var() if kind == "regression" else -shares @ np.log(shares)
    assert 0.01 * guess < after_adam(task, 0.02) < 0.98 * guess


def test_a_table_has_categories_and_skewed_columns_in_different_units():
    task = family({"kind": "regression", "data": "table"}).sample("train", 0)
    ids, numbers = np.split(task.training.inputs.numpy(), [len(task.model.categories)], 1)
    assert ids.size
    assert np.all((ids == ids.round()) & (ids < task.model.categories))
    assert numbers.std(0).max() > 20 * numbers.std(0).min()
    assert skew(numbers).max() > 2


def test_a_network_may_ask_for_tables_of_unit_variance():
    drawn = family({"kind": "embedding", "initialisation": "pytorch"}, workloads=4)
    deviations = [np.std(drawn.sample("train", n).initial_params[0]) for n in range(4)]
    np.testing.assert_allclose(deviations, 1, atol=0.1)


def test_each_network_is_run_for_its_own_horizon_and_judged_by_its_own_objective():
    networks = ["mlp", {"kind": "mlp", "horizon": 30, "objective": "held_out_loss"}]
    task, evaluation = {"networks": networks, "workloads": 2}, {"tasks": 2}
    spec = optimizer(task=task, method={"kind": "sgd"}, outer={"steps": 1}, evaluation=evaluation)
    learned = stepsmith.train(spec)
    result = learned.result
    assert [each.steps for each in result.details] == [6, 30]
    first, second = (each.runs["learned"] for each in result.details)
    assert result.metric == "log10_final_loss"
    assert result.learned.mean == pytest.approx(
        np.log10([first.training_loss, second.held_out_loss]).mean()
    )
    again = learned.evaluate(horizon=4, evaluation={"tasks": 2, "long_tasks": 0, "baselines": []})
    assert [each.steps for each in again.details] == [4, 4]


class WritesTheLength(Rule):
    def state_shapes(self, shapes):
        return {}

    def update(self, xp, phi, state, params, signal):
        return [0 * theta + signal.total_steps for theta in params], {}


def test_a_share_of_runs_keep_their_length_from_a_rule_that_can_do_without_it():
    drawn = family("mlp", horizon=3, unknown_length_share=0.25)

    def lengths(part, needs_total_steps):
        stepper = Stepper(WritesTheLength())
        stepper.rule.needs_total_steps = needs_total_steps
        ends = [stepper.final_params({}, drawn.sample(part, index)) for index in range(60)]
        return [int(np.max(params[0])) for params in ends]

    told = lengths("train", needs_total_steps=False)
    assert set(told) == {0, 3}
    assert 7 < told.count(0) < 23
    assert {*lengths("train", needs_total_steps=True), *lengths("test", False)} == {3}


def test_the_default_job_has_every_start_and_still_fits_fewer_workloads():
    task = parse_spec({"task": {"kind": "optimizer"}}).task
    assert {each.start for each in task.networks} == {"fresh", "warm", "fine_tune", "lora"}
    fewer = parse_spec({"task": {"kind": "optimizer", "workloads": 4}}).task
    assert fewer.networks == task.networks[:4]
